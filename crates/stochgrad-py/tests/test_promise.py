"""Each way in which Python leaves the tape keeps the promise."""

import copy
import math
import pickle
import sys
import traceback
import warnings

import numpy as np
import pytest
import stochgrad as sg


def next_line():
    return sg.Line(__file__, sys._getframe(1).f_lineno + 1)


def drawn(estimator=None):
    t = sg.Tape(7)
    return t, t.sample("z", sg.Normal(t.param("mu", 0.5), 1.0), estimator)


READS = [float, int, round, math.exp, math.floor, np.asarray, np.float64, sg.Var.item, sg.Var.value, bool]


@pytest.mark.parametrize("read", [*READS, lambda z: np.array([z, z]), lambda z: "%f" % z])  # noqa: UP031
def test_a_number_that_reaches_python_is_a_read(read):
    t, z = drawn()
    read(z)
    t.cost(z)
    with pytest.raises(sg.BiasError, match=r'Python code.*sample\("z", dist, Score\(\)\)') as caught:
        t.backward()
    assert (caught.value.refusal, caught.value.line.file) == ("read", __file__)
    t, z = drawn(sg.Score())
    read(z)
    t.cost(z)
    assert t.backward()["mu"] == pytest.approx(z.item() * (z.item() - 0.5))


def branch(t, a):
    if t.sample("z", sg.Normal(a, 1)) > 0:
        t.cost(1)


def larger(t, a):
    t.cost(max(t.sample("z", sg.Normal(a, 1)), 0))


def loop(t, a):
    while t.sample("b", sg.Bernoulli(a)):
        t.cost(1)


def count(t, a):
    for _ in range(t.sample("n", sg.Binomial(3, a))):
        t.cost(1)


def look_up(t, a):
    t.cost([1.0, 4.0][t.sample("k", sg.Bernoulli(a))] + np.array([0.0, 2.0])[t.sample("j", sg.Bernoulli(a))])


def mask(t, a):
    t.cost(t.constant([1.0, 2.0])[t.sample("b", sg.Bernoulli(a).iid(2)) == 1].sum())


DENSITY, CHANCE = math.exp(-0.08) / math.sqrt(2 * math.pi), (1 + math.erf(0.4 / math.sqrt(2))) / 2


@pytest.mark.parametrize(
    ("program", "slope"),
    [(branch, DENSITY), (larger, CHANCE), (loop, 1 / 0.36), (count, 3), (look_up, 5), (mask, 3)],
)
def test_pythons_own_control_flow_gets_the_true_gradient(program, slope):
    t, estimates = sg.Tape(0), []
    for _ in range(4000):
        program(t, t.param("a", 0.4))
        t.cost(0)
        estimates.append(t.backward()["a"])
        t.reset()
    error = np.std(estimates) / math.sqrt(len(estimates))
    assert abs(np.mean(estimates) - slope) < 4 * error < slope / 2


@pytest.mark.parametrize("look", [print, repr, "{:.2f}".format, sg.Var.peek, np.shape, copy.deepcopy])
def test_looking_is_no_read(look):
    t, z = drawn()
    look(z)
    assert (z.shape, z.ndim, z.size, z.dtype) == ((), 0, 1, np.float64)
    t.cost(z)
    assert t.backward()["mu"] == 1


def test_a_var_prints_as_its_numbers():
    t = sg.Tape(0)
    x, xs = t.constant(1.2345), t.constant([1, 2.5])
    assert [f"{x:.2f}", f"{x}", repr(x), f"{xs:.1e}"] == [
        "1.23",
        "1.2345",
        "Var(1.2345)",
        "[1.0e+00 2.5e+00]",
    ]
    t.reset()
    assert "reset" in repr(x)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (np.arcsin, "np.arcsin"),
        (np.median, "np.median"),
        (np.linalg.eigvals, "np.linalg.eigvals"),
        (np.add.reduce, "np.add.reduce"),
        (lambda z: np.sum(z, dtype=float), "np.sum"),
        (lambda z: np.exp(z, out=np.zeros(())), "np.exp"),
        (lambda z: np.ones(2).__iadd__(z), "np.add"),
    ],
)
def test_a_numpy_function_with_no_op_is_an_error_that_names_it(call, name):
    with pytest.raises(sg.UnsupportedError, match=f"`{name}`") as caught:
        call(drawn()[1])
    assert caught.value.line.file == __file__


def test_a_draw_is_no_key():
    with pytest.raises(TypeError, match="unhashable"):
        drawn()[1] in {0, 1}  # noqa: B015


def test_a_stale_or_foreign_var_is_an_error():
    (t, z), (other, y) = drawn(), drawn()
    for use in (lambda: z + y, lambda: other.cost(z), lambda: other.sample("x", sg.Normal(z, 1))):
        with pytest.raises(sg.UsageError, match="another tape"):
            use()
    for thing in (z, t, t.params):
        with pytest.raises(sg.UsageError, match="pickled"):
            pickle.dumps(thing)
    t.reset()
    t.sample("z", sg.Normal(t.param("mu", 0.5), 1.0))
    for use in (z.exp, z.item, z.peek, lambda: z + 1, lambda: t.cost(z)):
        with pytest.raises(sg.UsageError, match="reset"):
            use()


def test_what_a_callback_was_given_ends_with_it():
    kept = []

    def model(t):
        kept.append((t, t.param("a", 1.0)))
        t.cost(kept[-1][1] ** 2)

    sg.check(model)
    sg.Tape(0).plan(model)
    for t, a in (kept[0], kept[-1]):
        for use in (a.exp, t.backward):
            with pytest.raises(sg.UsageError, match="kept past the callback"):
                use()


def test_arrays_are_copied_both_ways():
    t, array = sg.Tape(0), np.ones(100)
    x, w = t.constant(array), t.param("w", array)
    array[:] = 5
    x.peek()[:] = 6
    t.cost(x * w)
    t.backward()["w"][:] = 7
    assert (t.backward()["w"] == 1).all() and t.total_cost() == 100


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("x + np.ones(4)", sg.ShapeError),
        ("np.ones(4) * x", sg.ShapeError),
        ("x[7]", IndexError),
        ("x.sum(3)", sg.ShapeError),
        ("float(x)", sg.ShapeError),
        ("t.sample('z', sg.Normal(0, -x))", sg.DomainError),
        ("t.sample('z', sg.Normal(0, -1))", sg.DomainError),
        ("t.sample('z', sg.Normal(0, 1), sg.Score)", sg.UsageError),
        ("t.sample(sg.Normal(0, 1), 'z')", sg.UsageError),
        ("sg.Bernoulli()", sg.UsageError),
        ("t.constant([[1], [2, 3]])", sg.ShapeError),
        ("t.constant(np.array([1j]))", sg.UsageError),
        ("t.constant(x)", sg.UsageError),
        ("t.backward()['nothing']", KeyError),
        ("x.broadcast([2**40, 2**40, 3])", sg.LimitError),
        ("sg.Linear('f', 2, 2)(x)", sg.ShapeError),
        ("sg.check(lambda t: t.param('a', 1) ** 2)", sg.UsageError),
        ("sg.Tape(-1)", sg.UsageError),
        ("sg.Tape(0, dtype=int)", sg.UsageError),
        ("sg.check(lambda t: t.cost(t.param('a', 1)), order=7)", sg.Error),
        ("__import__('copy').deepcopy(t)", sg.UsageError),
        ("sg.study(lambda t: t.cost(t.param('a', 1)), {'x': {'typo': sg.Score()}})", sg.UsageError),
    ],
)
def test_an_error_names_the_users_line(fault, kind):
    t = sg.Tape(0)
    with pytest.raises(kind) as caught:
        exec(compile(f"\n\n{fault}", "mine.py", "exec"), dict(np=np, sg=sg, t=t, x=t.param("x", [1, 2, 3])))
    assert isinstance(caught.value, sg.Error) and str(caught.value).startswith("mine.py:3: ")
    assert ".rs" not in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_late_refusal_names_the_lines_at_fault():
    t = sg.Tape(0)
    site = next_line()
    z = t.sample("z", sg.Normal(t.param("mu", 0.0), 1), sg.Pathwise())
    jump = next_line()
    step = np.where(z > 0, 1, 0)
    t.cost(step)
    with pytest.raises(sg.BiasError) as caught:
        t.backward()
    assert str(site) in str(caught.value) and str(jump) in str(caught.value)


def test_a_label_warns_once_for_its_line():
    def model(t):
        t.cost((t.param("a", 1.0) + t.param("b", 1.0)).stop_gradient())
        t.cost(t.sample("c", sg.Bernoulli(logits=t.param("l", 0.0)), sg.StraightThrough()))

    first, t, sgd = model.__code__.co_firstlineno, sg.Tape(0), sg.Optimizer.sgd(0.1)
    for train in (lambda: sgd.step(t, model), t.plan(model).run, lambda: t.plan(model).run_many(3)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = [train() for _ in range(5)]
        assert sorted((w.category, w.filename, w.lineno - first) for w in caught) == [
            (sg.BiasWarning, __file__, 1),
            (sg.BiasWarning, __file__, 2),
        ]
        assert sorted(label.kind for label in results[-1].labels) == ["biased", "cut", "cut"]


class Mine(Exception):
    pass


def fail(*_):
    raise Mine("mine")


class BadValue(sg.Op):
    value = fail


class BadSlope(sg.Op):
    smoothness, derivative = "smooth", fail

    def value(self, x):
        return x


class BadFamily(sg.Distribution):
    support = draw = log_prob = fail


class BadEstimator(sg.Estimator):
    gate, bias, baseline = "score", "none", fail


@pytest.mark.parametrize(
    "model",
    [
        fail,
        lambda t: t.cost(BadValue()(t.sample("z", sg.Normal(t.param("a", 0), 1)))),
        lambda t: t.cost(BadSlope()(t.param("a", 0))),
        lambda t: t.cost(t.param("a", 0) * t.sample("z", BadFamily()())),
        lambda t: t.cost(t.sample("z", sg.Bernoulli(t.param("a", 0.5)), BadEstimator())),
    ],
)
@pytest.mark.parametrize(
    "run",
    [
        lambda model: sg.Optimizer.sgd(0.1).step(sg.Tape(0), model),
        lambda model: sg.Tape(0).plan(model).run(),
        sg.check,
        lambda model: sg.study(model, replicates=10),
        lambda model: sg.advise(model, seconds=0.1),
        sg.diagram,
    ],
)
def test_a_callbacks_exception_comes_out_as_itself(run, model):
    with pytest.raises(Mine) as caught:
        run(model)
    assert traceback.extract_tb(caught.tb)[-1].name == "fail"


def test_callbacks_cannot_overflow_the_stack():
    def model(t):
        sg.Tape(0).plan(model)

    with pytest.raises(sg.LimitError, match="nested"):
        model(None)
