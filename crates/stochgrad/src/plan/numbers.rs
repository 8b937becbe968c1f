//! Runs of scalar instructions, on a flat file of `f64` registers.

use smallvec::SmallVec;

use super::products::TimesAdd;
use super::program::{Action, Id, Program};
use crate::graph::{Domain, Generator, Key, Precision, Random};
use crate::ops::{Add, Mul, MulAdd, Num, Pointwise, Sub, Tanh, Times};
use crate::tape::MOST_INPUTS;

type Register = u32;

/// The commonest ops are inlined, since a call costs more than they do.
enum Code {
    Add([Register; 2]),
    Sub([Register; 2]),
    Mul([Register; 2]),
    Times([Register; 2]),
    MulAdd([Register; 3]),
    TimesAdd([Register; 3]),
    Tanh(Register),
    Value(fn(f64, f64, f64) -> f64, [Register; MOST_INPUTS]),
    Copy(Register),
    /// Rounds to `f32`.
    Round(Register),
    Normal(Key),
    Noise(Box<(Random, Vec<Register>, Precision)>),
    Finite(Register),
    Check(Box<Domain>, Register),
}

/// Each code with the register that it writes, which is its instruction's place.
pub(super) struct Numbers(Vec<(Code, Register)>);

impl Numbers {
    pub fn new(program: &Program, members: &[Id]) -> Self {
        let mut codes = Vec::new();
        for &id in members {
            let (inputs, precision, to) =
                (&program[id].inputs, program[id].precision, id as Register);
            let x = |i: usize| inputs[i.min(inputs.len() - 1)] as Register;
            let code = match program[id].action {
                Action::Map(op) if op == Add::OP => Code::Add([0, 1].map(x)),
                Action::Map(op) if op == Sub::OP => Code::Sub([0, 1].map(x)),
                Action::Map(op) if op == Mul::OP => Code::Mul([0, 1].map(x)),
                Action::Map(op) if op == Times::OP => Code::Times([0, 1].map(x)),
                Action::Map(op) if op == MulAdd::OP => Code::MulAdd([0, 1, 2].map(x)),
                Action::Map(op) if op == TimesAdd::OP => Code::TimesAdd([0, 1, 2].map(x)),
                Action::Map(op) if op == Tanh::OP => Code::Tanh(x(0)),
                Action::Map(op) => Code::Value(op.number, std::array::from_fn(x)),
                Action::Noise(Random { generator: Generator::Normal, key, mirrored: false }) => {
                    Code::Normal(key)
                }
                Action::Noise(ref random) => Code::Noise(Box::new((
                    random.clone(),
                    (0..inputs.len()).map(x).collect(),
                    precision,
                ))),
                Action::Check(check) if check.domain == Domain::Real => Code::Finite(x(0)),
                Action::Check(check) => Code::Check(Box::new(check.domain), x(0)),
                _ => Code::Copy(x(0)),
            };
            codes.push((code, to));
            codes.extend((precision == Precision::Single).then_some((Code::Round(to), to)));
        }
        Self(codes)
    }

    /// Returns `None` as soon as a check fails.
    pub fn run(&self, registers: &mut [f64], replicate: Key) -> Option<()> {
        for (code, to) in &self.0 {
            let get = |register: Register| registers[register as usize];
            let num = |register| Num(get(register));
            registers[*to as usize] = match code {
                Code::Add(x) => Add::value(x.map(num)).0,
                Code::Sub(x) => Sub::value(x.map(num)).0,
                Code::Mul(x) => Mul::value(x.map(num)).0,
                Code::Times(x) => Times::value(x.map(num)).0,
                Code::MulAdd(x) => MulAdd::value(x.map(num)).0,
                Code::TimesAdd(x) => TimesAdd::value(x.map(num)).0,
                Code::Tanh(x) => Tanh::value([num(*x)]).0,
                Code::Value(value, [a, b, c]) => value(get(*a), get(*b), get(*c)),
                Code::Copy(x) => get(*x),
                Code::Round(x) => f64::from(get(*x) as f32),
                Code::Normal(key) => replicate.join(*key).stream(0, false).normal(),
                Code::Finite(x) => get(*x).is_finite().then_some(0.0)?,
                Code::Noise(noise) => {
                    let (random, inputs, precision) = &**noise;
                    let mut parameters = SmallVec::<[f64; 4]>::new();
                    inputs.iter().for_each(|&x| parameters.push(get(x)));
                    random.number(replicate, &parameters, *precision)
                }
                Code::Check(domain, x) => domain.holds(get(*x)).then_some(0.0)?,
            };
        }
        Some(())
    }
}
