//! Each test states that the derivatives of the op that it is named after are right.

use crate::{check_ops, real, within};

check_ops! {
    add: real() => |_, [a, b]| a + b;
    subtract: real() => |_, [a, b]| a - b;
    negate: real() => |_, [x]| -x;
    multiply: real() => |_, [a, b]| a * b;
    divide: within([-3.0..3.0, 0.2..3.0]) => |_, [a, b]| a / b + a / -(b + 1.0);
    numbers_on_either_side: within([0.2..3.0]) => |_, [x]| (2.0 - x) * 3.0 + 0.5 / x + (1.0 + x) / 4.0 - 1.0;
    assignments: within([0.2..3.0, 0.2..3.0]) => |_, [mut a, b]| { a += b; a *= a; a -= 1.0; a /= b; a };
    one_input_twice: real() => |_, [x]| x * x - x.max(x) + x.times(x);
    times: real() => |_, [a, b]| a.times(b);
    times_at_zero: real() => |_, [a, b]| a.times(b * 0.0) + a.relu().times(b);
    square: real() => |_, [x]| x.square();
    sqrt: within([1e-3..9.0]) => |_, [x]| x.sqrt();
    pow: within([0.1..3.0, -2.0..2.0]) => |_, [x, p]| x.pow(p);
    pow_of_a_negative_base: real() => |_, [x]| x.pow(3.0) + x.pow(0.0) + x.pow(1.0);

    exp: real() => |_, [x]| x.exp();
    expm1: real() => |_, [x]| x.expm1();
    ln: within([1e-3..9.0]) => |_, [x]| x.ln();
    log1p: within([-0.99..9.0]) => |_, [x]| x.log1p();
    sin: within([-30.0..30.0]) => |_, [x]| x.sin();
    cos: within([-30.0..30.0]) => |_, [x]| x.cos();
    tanh: within([-6.0..6.0]) => |_, [x]| x.tanh();
    sigmoid: within([-12.0..12.0]) => |_, [x]| x.sigmoid();
    softplus: within([-30.0..30.0]) => |_, [x]| x.softplus();
    log_sigmoid: within([-30.0..30.0]) => |_, [x]| x.log_sigmoid();

    logit: within([0.01..0.99]) => |_, [p]| p.logit();
    atanh: within([-0.99..0.99]) => |_, [x]| x.atanh();
    ln_complement: within([-3.0..0.99]) => |_, [p]| p.ln_complement();
    ln_of_exp: real() => |_, [x]| x.exp().ln();
    ln_of_sigmoid: real() => |_, [x]| x.sigmoid().ln();
    ln_complement_of_sigmoid: real() => |_, [x]| x.sigmoid().ln_complement();
    logit_of_sigmoid: real() => |_, [x]| { let p = x.sigmoid(); p.logit() * p };
    atanh_of_tanh: real() => |_, [x]| x.tanh().atanh();

    erf: real() => |_, [x]| x.erf();
    erfc: within([-3.0..6.0]) => |_, [x]| x.erfc();
    lgamma: within([0.05..20.0]) => |_, [x]| x.lgamma();
    lgamma_below_zero: within([-1.9..-1.1]) => |_, [x]| x.lgamma();
    digamma: within([0.1..20.0]) => |_, [x]| x.digamma();

    gt: real() => |_, [a, b]| a.gt(b) * a;
    ge: real() => |_, [a, b]| a.ge(b) * a;
    lt: real() => |_, [a, b]| a.lt(b) * a;
    le: real() => |_, [a, b]| a.le(b) * a;
    equals: real() => |_, [a, b]| a.floor().equals(b.floor()) * a;
    floor: real() => |_, [x]| x.floor() * x;
    round: real() => |_, [x]| x.round() * x;
    sign: real() => |_, [x]| x.sign() * x;
    select: real() => |_, [c, a, b]| c.gt(0.0).select(a, b);
    select_past_a_nan: real() => |_, [x]| x.gt(0.1).select(x.sqrt(), x);
    select_continuous: real() => |_, [a, b]| a.gt(b).select_continuous(a - b, (a - b).expm1());
    relu: real() => |_, [x]| x.relu();
    abs: real() => |_, [x]| x.abs();
    max: real() => |_, [a, b]| a.max(b);
    min: real() => |_, [a, b]| a.min(b);
    clamp: real() => |_, [x, low, high]| x.clamp(low, high);
}
