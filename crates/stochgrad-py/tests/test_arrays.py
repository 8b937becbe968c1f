"""Operators, indexing and NumPy's functions give what NumPy gives."""

import hypothesis.extra.numpy as arrays
import numpy as np
import pandas as pd
import pytest
import stochgrad as sg
from hypothesis import given, settings
from hypothesis import strategies as st
from stochgrad import _numpy

X = np.array([[0.9, 0.2, 0.1], [0.2, 0.7, 0.3], [0.1, 0.3, 0.8]])
Y = np.array([0.25, 0.7, 1.5])
EXPRESSIONS = """
x + y; y - x; y * x; 2 / x; x ** 2; x ** y; 2 ** x; -x; +x; abs(-x); x @ y; y @ x; x // 0.25
np.var(x, 0, ddof=1); np.std(x); np.take(x, [2, -1], 1); x.argmax(); x.cumsum(); x.flatten()
x[(x > 0.15) * (x < 0.75)]; x[(y > 0.5) * (x < 0.75)]; x[np.maximum(x > 0.8, x < 0.2)]; x[abs(x > 0.2)]
x[np.max(x > 0.75, axis=0)]; x[np.where(x > 0.2, True, False)]; x[np.where(y > 1, x > 0.2, x < 0.2)]
np.take_along_axis(x, np.array([[-1], [0], [1]]), 1)
-x % 0.37; 0.97 % x
x < y; y <= x; x > 0.3; 0.3 >= x; x == y; y != x; ~(x > y); (x > 0.1) & (y < 1); (y > 1) | (x > 0.5)
(x > 0.2) ^ (x > 0.7); np.float32(2) * x; x * [1, 2, 3]; x + True; x[:2].T; x.reshape(-1); x.reshape(1, 9)
x.sum(); x.sum(0); x.mean(axis=(0, -1)); x.prod(1, keepdims=True); x.max(); x.min(axis=0); sum(x)
np.sum(x, 1); np.mean(x, keepdims=True); np.prod(x); np.max(x, 0); np.amin(x, axis=1); np.cumsum(x)
np.argmax(x); np.argmin(x, 0); np.sort(x); np.argsort(x, 0); np.where(x > 0.2, x, y); np.where(y > 1, 0, x)
np.clip(x, None, 0.5); np.stack([x[0], y], 1); np.concatenate([x, x]); np.reshape(x, (9, 1)); np.ravel(x)
np.transpose(x[None], (2, 0, -2)); np.squeeze(x[None, :1]); np.expand_dims(x, -1); np.roll(x, 1)
np.broadcast_to(x, (2, 3, 3)); np.take_along_axis(x, np.array([[2], [0], [1]]), 1); np.roll(x, -1, 0)
np.tril(x); np.triu(x, 1); np.diag(x); np.diag(x[0]); np.dot(y, x); np.dot(x, 2); np.outer(y, x[0])
np.linalg.norm(x); np.linalg.cholesky(x); np.linalg.solve(x, y); x + np.zeros_like(x); x[x > 0.25]
x[(x > 0.25)[0], 1:]; x[np.argmax(x, 1), np.arange(3)]; x[-np.argmax(x[1])]; x[:, np.argsort(x[0])]
x[[np.argmax(x[1]), 0]]; x[True]; x[[]]
"""


@pytest.mark.parametrize("code", [code.strip() for code in EXPRESSIONS.strip().replace("\n", ";").split(";")])
def test_an_expression_stays_on_the_tape_and_gives_numpys_value(code):
    found = eval(code, dict(np=np, x=sg.Tape(0).param("x", X), y=Y))
    expected = eval(code, dict(np=np, x=X, y=Y))
    assert isinstance(found, sg.Var) and found.shape == expected.shape
    np.testing.assert_allclose(found.peek(), expected.astype(float), rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in _numpy.UFUNCS if hasattr(np, name)])
def test_a_ufunc_gives_numpys_value(name):
    ufunc = getattr(np, name)
    found = ufunc(*[sg.Tape(0).constant(X), Y][: ufunc.nin])
    expected = ufunc(*[X, Y][: ufunc.nin])
    assert np.asarray(found).dtype == expected.dtype
    np.testing.assert_allclose(found.peek(), expected.astype(float), rtol=1e-12)


SHAPE = (3, 4, 2, 3)
places = st.integers(-2, 1)
parts = st.one_of(
    places,
    st.slices(3),
    st.sampled_from([None, ..., np.array([True, False, True]), np.eye(3, 4, dtype=bool)]),
    arrays.arrays(int, st.sampled_from([(2,), (1,), (2, 1)]), elements=places),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(parts, max_size=4).map(tuple), st.booleans())
def test_indexing_is_numpys_and_so_is_its_gradient(key, on_tape):
    t, numbers = sg.Tape(0), np.arange(72.0).reshape(SHAPE)
    x = t.param("x", numbers)
    own = tuple(t.constant(p) if on_tape and getattr(p, "dtype", None) == np.int64 else p for p in key)
    try:
        expected = numbers[key]
    except IndexError:
        with pytest.raises((sg.Error, ValueError)):
            x[own]
        return
    assert np.array_equal(x[own].peek(), expected)
    t.cost(x[own])
    assert np.array_equal(t.backward()["x"].ravel(), np.bincount(expected.ravel().astype(int), minlength=72))


@pytest.mark.parametrize(
    "data",
    [
        X.T[::-1, ::2],
        X.astype(">f8"),
        X.astype(np.float16),
        X.astype(np.float32),
        X > 0.2,
        np.arange(40, dtype=np.uint8),
        np.frombuffer(b"\0" + X.tobytes(), offset=1),
        np.zeros((0, 3)),
        np.float32(0.5),
        np.array(3),
        range(30),
        pd.Series(Y),
        pd.DataFrame(X),
        X.astype(object),
    ],
)
def test_data_go_in_as_they_come(data):
    assert np.array_equal(sg.Tape(0).constant(data).peek(), np.asarray(data, float))


@pytest.mark.parametrize(
    "code", ["x * np.ma.array([1, 2], mask=[0, 1])", "[0, 1] * x[0]", "x[0] * [0]", "x.max(0)"]
)
def test_what_could_mean_two_things_is_refused(code):
    with pytest.raises(sg.UsageError):
        eval(code, dict(np=np, x=sg.Tape(0).constant([2, 3])))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_star_beside_a_numpy_matrix_is_refused():
    x, m = sg.Tape(0).constant(X), np.matrix(X)
    for code in ("m * x", "x * m"):
        with pytest.raises(sg.UsageError, match="np.matrix"):
            eval(code, dict(m=m, x=x))
    np.testing.assert_allclose((m @ x).peek(), X @ X)
    np.testing.assert_allclose((np.asarray(m) * x).peek(), X * X)


@pytest.mark.parametrize("mask", [Y > 0.5, [False, True, True], pd.Series(Y) > 0.5])
def test_booleans_stay_a_mask_on_the_tape(mask):
    t = sg.Tape(0)
    y = t.param("y", Y)
    for held in (t.constant(mask), t.input("mask", mask), y.constant(mask)):
        assert np.array_equal(y[held].peek(), Y[1:])
        assert np.array_equal(np.take(y, held).peek(), Y[[0, 1, 1]])
    assert np.array_equal(np.take(y, mask).peek(), Y[[0, 1, 1]])


def test_numbers_that_replace_a_mask_count_by_their_truth():
    plan = sg.Tape(0).plan(lambda t: t.cost(np.where(~t.input("mask", Y > 0.5), t.param("y", Y), 0)))
    plan.set_input("mask", [2, 0.5, 0])
    assert np.array_equal(plan.run()["y"], [0, 0, 1])


def test_a_distribution_keeps_the_numbers_that_it_was_given():
    array, values = np.zeros(1), [1.0]
    dist, constraint = sg.Normal(array, 1).affine(0, values), sg.Constraint.above(array)
    array[0] = values[0] = 5
    assert (dist.cdf(0), dist.quantile(dist.cdf(1)), constraint.constrain([0])) == pytest.approx((0.5, 1, 1))


def test_a_series_may_stand_on_the_left():
    assert np.array_equal((pd.Series(Y) * sg.Tape(0).constant(2)).peek(), 2 * Y)


def test_ops_on_plain_numbers_give_arrays():
    np.testing.assert_allclose(sg.cholesky(X), np.linalg.cholesky(X))
    np.testing.assert_allclose(sg.Exponential(2).log_prob(Y), np.log(2) - 2 * Y)
    np.testing.assert_equal(sg.top_k(Y, 0, 2), ([1.5, 0.7], [2, 1]))
    dist = sg.Dirichlet(Y).iid([5])
    assert (dist.name, dist.shape, dist.batch_shape, dist.event_rank) == ("Dirichlet", (5, 3), (5,), 1)
    support = sg.Uniform(1, 2).affine(1, 2).support
    assert (support.kind, support.low, support.high) == ("interval", 3, 5)
    assert repr(sg.Normal(1, 2).iid(3).exp()) == "Normal(1, 2).iid(3).exp()"
    assert sg.Normal(1, 2).parameters == (("loc", 1), ("scale", 2))
