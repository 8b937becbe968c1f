"""The ops, as functions and as methods. Of plain numbers they give arrays.

`generate.py` wrote this file from `src/table.rs`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._native import Var, op

if TYPE_CHECKING:
    from ._convert import Operand, Shape, Weighting

__all__ = [
    "add",
    "sub",
    "mul",
    "div",
    "neg",
    "abs",
    "argmax",
    "argsort",
    "assume_invertible",
    "at",
    "atanh",
    "broadcast",
    "cholesky",
    "cholesky_solve",
    "clamp",
    "conv2d",
    "conv_transpose2d",
    "cos",
    "cumsum",
    "diag_embed",
    "diagonal",
    "digamma",
    "equals",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "floor",
    "gather",
    "ge",
    "gt",
    "keep_whole",
    "le",
    "lgamma",
    "ln",
    "ln_complement",
    "log1p",
    "log_mean_exp",
    "log_sigmoid",
    "log_softmax",
    "logdet",
    "logit",
    "logsumexp",
    "lt",
    "matmul",
    "matmul_transposed",
    "max",
    "max_axis",
    "mean",
    "mean_axis",
    "min",
    "min_axis",
    "norm",
    "pad",
    "permute",
    "pick",
    "pow",
    "prod",
    "prod_axis",
    "relu",
    "roll",
    "round",
    "scatter_add",
    "select",
    "select_continuous",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "softplus",
    "solve",
    "solve_lower",
    "solve_upper",
    "sort",
    "sqrt",
    "square",
    "squeeze",
    "stop_gradient",
    "sum",
    "sum_axis",
    "take_along_axis",
    "tanh",
    "times",
    "top_k",
    "transpose",
    "tril",
    "triu",
    "unsqueeze",
    "view",
    "within",
]


def add(x: Operand, other: Operand) -> Var:
    """`x + other`."""
    return op("add", x, other)


def sub(x: Operand, other: Operand) -> Var:
    """`x - other`."""
    return op("sub", x, other)


def mul(x: Operand, other: Operand) -> Var:
    """`x * other`."""
    return op("mul", x, other)


def div(x: Operand, other: Operand) -> Var:
    """`x / other`."""
    return op("div", x, other)


def neg(x: Operand) -> Var:
    """`-x`."""
    return op("neg", x)


def abs(x: Operand) -> Var:
    """`|x|`, with slope 0 at 0. A kink."""
    return op("abs", x)


def argmax(x: Operand, axis: int) -> Var:
    """The place of the largest element along `axis`, the first of equals. A jump."""
    return op("argmax", x, axis)


def argsort(x: Operand, axis: int = -1) -> Var:
    """The places that `sort` takes its elements from, the first of equals first. A jump. `take_along_axis`
    puts another tensor in that order.
    """
    return op("argsort", x, axis)


def assume_invertible(x: Operand) -> Var:
    """The same matrices, which you declare that no draw can make singular. The engine then sees no pole in
    a `solve` or a `logdet` of them. Nothing checks this.
    """
    return op("assume_invertible", x)


def at(x: Operand, index: int) -> Var:
    """Element or row `index` of the first axis, without that axis."""
    return op("at", x, index)


def atanh(x: Operand) -> Var:
    """The inverse of `tanh`."""
    return op("atanh", x)


def broadcast(x: Operand, shape: Shape) -> Var:
    """Repeats the elements to fill `shape`, by NumPy's rules."""
    return op("broadcast", x, shape)


def cholesky(x: Operand) -> Var:
    """The lower triangular `L`, with a positive diagonal, for which `L Lᵀ` is this matrix.

    It factors the mean of the matrix and its transpose, so its gradient is symmetric. It is an error if
    they differ at `[i, j]` by more than 1% of `√(a[i, i] a[j, j])`, or if that mean is not positive
    definite.
    """
    return op("cholesky", x)


def cholesky_solve(x: Operand, b: Operand) -> Var:
    """`solve` with `L Lᵀ`, whose `cholesky` factor `L` this is."""
    return op("cholesky_solve", x, b)


def clamp(x: Operand, low: Operand, high: Operand) -> Var:
    """`x` held between `low` and `high`. At a bound the gradient goes to `x`. A kink."""
    return op("clamp", x, low, high)


def conv2d(x: Operand, weight: Operand, stride: Shape = 1, padding: Shape = 0) -> Var:
    """Slides the kernels in `weight`, of shape `[outputs, inputs, height, width]`, over images of shape
    `[.., inputs, height, width]`, with `padding` zeros on each side. As in PyTorch, the kernels are not
    flipped, and a length `n` becomes `(n + 2 padding - kernel) / stride + 1`, rounded down.

    As in `matmul`, an adjoint of 0 does not silence an infinity or a NaN. More than 2⁴⁴ multiplications
    are refused.
    """
    return op("conv2d", x, weight, stride, padding)


def conv_transpose2d(
    x: Operand, weight: Operand, stride: Shape = 1, padding: Shape = 0, output_padding: Shape = 0
) -> Var:
    """The transpose of `conv2d`: each element adds its multiple of the kernels to the output. Here
    `weight` has shape `[inputs, outputs, height, width]`. As in PyTorch, a length `n` becomes `(n - 1)
    stride + kernel - 2 padding + output_padding`.

    `output_padding` is below the stride. It chooses among the sizes that `conv2d` would round to `n`.
    """
    return op("conv_transpose2d", x, weight, stride, padding, output_padding)


def cos(x: Operand) -> Var:
    """The cosine, of radians."""
    return op("cos", x)


def cumsum(x: Operand, axis: int) -> Var:
    """The running sums along `axis`."""
    return op("cumsum", x, axis)


def diag_embed(x: Operand) -> Var:
    """The matrices that have the last axis on their diagonal, and 0 elsewhere."""
    return op("diag_embed", x)


def diagonal(x: Operand) -> Var:
    """The elements `[.., i, i]` of square matrices, along the last axis."""
    return op("diagonal", x)


def digamma(x: Operand) -> Var:
    """`ψ(x)`, the derivative of `lgamma`."""
    return op("digamma", x)


def equals(x: Operand, other: Operand) -> Var:
    """1 where `x = other`, and 0 elsewhere. A jump."""
    return op("equals", x, other)


def erf(x: Operand) -> Var:
    """The error function."""
    return op("erf", x)


def erfc(x: Operand) -> Var:
    """`1 - erf(x)`, with all its digits where that is small."""
    return op("erfc", x)


def exp(x: Operand) -> Var:
    """`eˣ`."""
    return op("exp", x)


def expm1(x: Operand) -> Var:
    """`eˣ - 1`, accurate near 0."""
    return op("expm1", x)


def floor(x: Operand) -> Var:
    """The largest whole number that is not above `x`. A jump."""
    return op("floor", x)


def gather(x: Operand, axis: int, index: Operand) -> Var:
    """Looks up whole slices, as NumPy's `take` does: `axis` is replaced by the axes of `index`. For a
    vector, `table.gather(0, k)` is `table[k]`. It jumps with `index`.
    """
    return op("gather", x, axis, index)


def ge(x: Operand, other: Operand) -> Var:
    """1 where `x ≥ other`, and 0 elsewhere. A jump."""
    return op("ge", x, other)


def gt(x: Operand, other: Operand) -> Var:
    """1 where `x > other`, and 0 elsewhere. A jump."""
    return op("gt", x, other)


def keep_whole(x: Operand) -> Var:
    """The same value, which credit takes as one term. Otherwise a cost is split through its sums, and a
    score is multiplied only by the pieces that its draw can change: so `f(y, b) - f(y, 0)` loses the
    baseline that was written into it. This changes only the variance.
    """
    return op("keep_whole", x)


def le(x: Operand, other: Operand) -> Var:
    """1 where `x ≤ other`, and 0 elsewhere. A jump."""
    return op("le", x, other)


def lgamma(x: Operand) -> Var:
    """`ln |Γ(x)|`."""
    return op("lgamma", x)


def ln(x: Operand) -> Var:
    """The natural logarithm. That of an `exp`, a `sigmoid` or a `softmax` is computed from their input, so
    it stays right where they round to 0.
    """
    return op("ln", x)


def ln_complement(x: Operand) -> Var:
    """`ln(1 - p)`, right even where `p` is a `sigmoid` that has rounded to 1."""
    return op("ln_complement", x)


def log1p(x: Operand) -> Var:
    """`ln(1 + x)`, accurate near 0."""
    return op("log1p", x)


def log_mean_exp(x: Operand, axis: int = 0, weighting: Weighting = "plain") -> Var:
    """`ln (1/k Σ eˣ)` over the `k` log-weights along `axis`: the importance-weighted bound.

    For `Dreg` and `Vimco`, log-weight `i` must depend on draw `i` alone, and the bound must reach a
    cost through sums, and masks and scalings that no draw changes. The engine checks both.
    """
    return op("log_mean_exp", x, axis, weighting)


def log_sigmoid(x: Operand) -> Var:
    """`ln σ(x)`, accurate in both tails."""
    return op("log_sigmoid", x)


def log_softmax(x: Operand, axis: int = -1) -> Var:
    """`x - ln Σ eˣ` along `axis`."""
    return op("log_softmax", x, axis)


def logdet(x: Operand) -> Var:
    """`ln |det|`, without the last two axes. It is an error, or is labelled, where `solve` is. For a
    positive definite matrix, take twice the sum of `a.cholesky().diagonal().ln()`.
    """
    return op("logdet", x)


def logit(x: Operand) -> Var:
    """`ln(p / (1 - p))`, the inverse of `sigmoid`."""
    return op("logit", x)


def logsumexp(x: Operand, axis: int) -> Var:
    """`ln Σ eˣ` along `axis`, without that axis, and without overflow."""
    return op("logsumexp", x, axis)


def lt(x: Operand, other: Operand) -> Var:
    """1 where `x < other`, and 0 elsewhere. A jump."""
    return op("lt", x, other)


def matmul(x: Operand, other: Operand) -> Var:
    """The matrix product over the last two axes; the others broadcast. As in NumPy, a vector on the left
    is a row, and on the right a column.

    For speed, an adjoint of 0 does not silence an infinity or a NaN here, as it does in most ops.
    """
    return op("matmul", x, other)


def matmul_transposed(x: Operand, other: Operand) -> Var:
    """`x.matmul(other.transpose())` without the copy, as a layer needs for weights of shape `[outputs,
    inputs]`.
    """
    return op("matmul_transposed", x, other)


def max(x: Operand, other: Operand) -> Var:
    """The larger of the two, element by element. A tie shares the gradient. A kink."""
    return op("max", x, other)


def max_axis(x: Operand, axis: int) -> Var:
    """The largest element along `axis`, without that axis. Equals share the gradient. A kink."""
    return op("max_axis", x, axis)


def mean(x: Operand) -> Var:
    """The mean of all elements."""
    return op("mean", x)


def mean_axis(x: Operand, axis: int) -> Var:
    """The means along `axis`, without that axis."""
    return op("mean_axis", x, axis)


def min(x: Operand, other: Operand) -> Var:
    """The smaller of the two, element by element. A tie shares the gradient. A kink."""
    return op("min", x, other)


def min_axis(x: Operand, axis: int) -> Var:
    """The smallest element along `axis`, without that axis. Equals share the gradient. A kink."""
    return op("min_axis", x, axis)


def norm(x: Operand) -> Var:
    """`√(Σ x²)` over all elements, with gradient 0 at the origin, which is a kink."""
    return op("norm", x)


def pad(x: Operand, axis: int, before: int, after: int, value: Operand = 0.0) -> Var:
    """Lengthens `axis` by so many copies of `value` `before` the elements, and so many `after` them."""
    return op("pad", x, axis, before, after, value)


def permute(x: Operand, axes: Shape) -> Var:
    """Reorders the axes: axis `i` of the result is axis `axes[i]`."""
    return op("permute", x, axes)


def pick(x: Operand, axis: int, index: Operand) -> Var:
    """Looks up one element of each line along `axis`: `x.pick(1, k)[i]` is `x[i, k[i]]`. The other axes
    broadcast against `index`, with which it jumps.
    """
    return op("pick", x, axis, index)


def pow(x: Operand, p: Operand) -> Var:
    """`xᵖ`, with `0⁰ = 1`."""
    return op("pow", x, p)


def prod(x: Operand) -> Var:
    """The product of all elements. Its derivatives are right where elements are 0."""
    return op("prod", x)


def prod_axis(x: Operand, axis: int) -> Var:
    """The products along `axis`, without that axis."""
    return op("prod_axis", x, axis)


def relu(x: Operand) -> Var:
    """`max(x, 0)`, with slope 0 at 0. A kink."""
    return op("relu", x)


def roll(x: Operand, axis: int, shift: int) -> Var:
    """Moves each element `shift` places up `axis`. Those that fall off the end come back in front."""
    return op("roll", x, axis, shift)


def round(x: Operand) -> Var:
    """The nearest whole number, with halves rounded away from 0. A jump."""
    return op("round", x)


def scatter_add(x: Operand, axis: int, index: Operand, values: Operand) -> Var:
    """A copy with the `values` added at the places along `axis` that `index` gives: along axis 1,
    `values[i, j]` goes to `[i, index[i, j]]`. The `index` has as many axes as `x`, and broadcasts
    against the `values`. It jumps with `index`.
    """
    return op("scatter_add", x, axis, index, values)


def select(x: Operand, a: Operand, b: Operand) -> Var:
    """`a` where `x` is not 0, and `b` where it is. It jumps with `x`. The side that is not taken gets no
    gradient, even if it is NaN.
    """
    return op("select", x, a, b)


def select_continuous(x: Operand, a: Operand, b: Operand) -> Var:
    """`select`, on your word that `a` and `b` are equal where the comparison `x` flips, as in
    `y.gt(0.0).select_continuous(y, y.expm1())`. It then counts as a kink, not a jump, and draws that
    pass through it keep their pathwise gradients.
    """
    return op("select_continuous", x, a, b)


def sigmoid(x: Operand) -> Var:
    """`σ(x) = 1 / (1 + e⁻ˣ)`."""
    return op("sigmoid", x)


def sign(x: Operand) -> Var:
    """-1, 0 or 1. A jump."""
    return op("sign", x)


def sin(x: Operand) -> Var:
    """The sine, of radians."""
    return op("sin", x)


def softmax(x: Operand, axis: int = -1) -> Var:
    """`eˣ / Σ eˣ` along `axis`."""
    return op("softmax", x, axis)


def softplus(x: Operand) -> Var:
    """`ln(1 + eˣ)`, accurate in both tails."""
    return op("softplus", x)


def solve(x: Operand, b: Operand) -> Var:
    """The `y` for which `x.matmul(y)` is `b`. As in `matmul`, leading axes broadcast, and `b` is a vector
    if it has one axis. A singular matrix is an error.

    If a continuous draw moves the matrix, the gradient is labelled, unless it is a triangle whose
    diagonal is known to stay clear of 0, or you declare that it stays invertible. For a positive
    definite matrix, `cholesky_solve` is quicker and needs no such word.
    """
    return op("solve", x, b)


def solve_lower(x: Operand, b: Operand) -> Var:
    """`solve` with the lower triangle, `x.tril(0)`. What lies above it is ignored."""
    return op("solve_lower", x, b)


def solve_upper(x: Operand, b: Operand) -> Var:
    """`solve` with the upper triangle, `x.triu(0)`. What lies below it is ignored."""
    return op("solve_upper", x, b)


def sort(x: Operand, axis: int = -1) -> Var:
    """The elements along `axis`, from the smallest to the largest, and then any NaN. A kink."""
    return op("sort", x, axis)


def sqrt(x: Operand) -> Var:
    """`√x`. Its slope at 0 is infinite."""
    return op("sqrt", x)


def square(x: Operand) -> Var:
    """`x²`."""
    return op("square", x)


def squeeze(x: Operand, axis: int) -> Var:
    """Drops `axis`, which must have length 1."""
    return op("squeeze", x, axis)


def stop_gradient(x: Operand) -> Var:
    """The same value, through which no derivative flows. A parameter whose gradient this cuts is labelled
    so, with the line.
    """
    return op("stop_gradient", x)


def sum(x: Operand) -> Var:
    """The sum of all elements."""
    return op("sum", x)


def sum_axis(x: Operand, axis: int) -> Var:
    """The sums along `axis`, without that axis."""
    return op("sum_axis", x, axis)


def take_along_axis(x: Operand, axis: int, index: Operand) -> Var:
    """Looks up elements line by line: `y.take_along_axis(1, k)[i, j]` is `y[i, k[i, j]]`. The `index` has
    as many axes as `x`, and the others broadcast. It jumps with `index`.
    """
    return op("take_along_axis", x, axis, index)


def tanh(x: Operand) -> Var:
    """The hyperbolic tangent."""
    return op("tanh", x)


def times(x: Operand, other: Operand) -> Var:
    """The product in which 0 wins: 0 times anything is 0, and so is infinity times 0. It is the product of
    the chain rule, `adjoint.times(slope)`, and of `p ln p`, `p.times(p.ln())`.
    """
    return op("times", x, other)


def top_k(x: Operand, axis: int, k: int) -> tuple[Var, Var]:
    """The `k` largest elements along `axis`, from the top down, and their places. The first of equals
    wins, and a NaN beats all. The elements are a kink, and the places a jump.
    """
    return op("top_k", x, axis, k)


def transpose(x: Operand) -> Var:
    """Swaps the last two axes."""
    return op("transpose", x)


def tril(x: Operand, offset: int = 0) -> Var:
    """The lower triangle, with 0 at `[.., i, j]` where `j > i + offset`. So `tril(0)` keeps the diagonal,
    and `tril(-1)` does not.
    """
    return op("tril", x, offset)


def triu(x: Operand, offset: int = 0) -> Var:
    """The upper triangle, with 0 at `[.., i, j]` where `j < i + offset`. So `triu(0)` keeps the diagonal,
    and `triu(1)` does not.
    """
    return op("triu", x, offset)


def unsqueeze(x: Operand, axis: int) -> Var:
    """Inserts an axis of length 1, which is `axis` of the result."""
    return op("unsqueeze", x, axis)


def view(x: Operand, shape: Shape) -> Var:
    """`reshape`, where one length may be -1, and is then inferred: `x.view([-1, 3])`."""
    return op("view", x, shape)


def within(x: Operand, low: float, high: float) -> Var:
    """The same value, which you declare to lie from `low` to `high` in every run. Each run checks that.
    The engine then sees no edge of a support, and no pole, outside those ends.
    """
    return op("within", x, low, high)


class Ops:
    """The ops, as the methods of a `Var`."""

    add = add
    sub = sub
    mul = mul
    div = div
    neg = neg
    abs = abs
    argmax = argmax
    argsort = argsort
    assume_invertible = assume_invertible
    at = at
    atanh = atanh
    broadcast = broadcast
    cholesky = cholesky
    cholesky_solve = cholesky_solve
    clamp = clamp
    conv2d = conv2d
    conv_transpose2d = conv_transpose2d
    cos = cos
    cumsum = cumsum
    diag_embed = diag_embed
    diagonal = diagonal
    digamma = digamma
    equals = equals
    erf = erf
    erfc = erfc
    exp = exp
    expm1 = expm1
    floor = floor
    gather = gather
    ge = ge
    gt = gt
    keep_whole = keep_whole
    le = le
    lgamma = lgamma
    ln = ln
    ln_complement = ln_complement
    log1p = log1p
    log_mean_exp = log_mean_exp
    log_sigmoid = log_sigmoid
    log_softmax = log_softmax
    logdet = logdet
    logit = logit
    logsumexp = logsumexp
    lt = lt
    matmul = matmul
    matmul_transposed = matmul_transposed
    max = max
    max_axis = max_axis
    mean = mean
    mean_axis = mean_axis
    min = min
    min_axis = min_axis
    norm = norm
    pad = pad
    permute = permute
    pick = pick
    pow = pow
    prod = prod
    prod_axis = prod_axis
    relu = relu
    roll = roll
    round = round
    scatter_add = scatter_add
    select = select
    select_continuous = select_continuous
    sigmoid = sigmoid
    sign = sign
    sin = sin
    softmax = softmax
    softplus = softplus
    solve = solve
    solve_lower = solve_lower
    solve_upper = solve_upper
    sort = sort
    sqrt = sqrt
    square = square
    squeeze = squeeze
    stop_gradient = stop_gradient
    sum = sum
    sum_axis = sum_axis
    take_along_axis = take_along_axis
    tanh = tanh
    times = times
    top_k = top_k
    transpose = transpose
    tril = tril
    triu = triu
    unsqueeze = unsqueeze
    view = view
    within = within
