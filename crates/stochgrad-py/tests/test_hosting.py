"""The engine as a guest of the interpreter: signals, threads, memory, and calls in any order."""

import inspect
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stochgrad as sg
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule


def coins(t):
    b = t.sample("b", sg.Bernoulli(logits=t.param("a", np.zeros(40))))
    t.cost(t.sample("z", sg.Normal(b, 1).iid(3)).sum().sin())


def branching(t):
    if t.sample("z", sg.Normal(t.param("a", 0.0), 1).iid(4)).sum() > 0:
        t.cost(1)
    t.cost(0)


ENDLESS = dict(max_draws=10**15, tolerance=1e-9, floor=1e-12)


def outside(progress):
    def cost(p, seed):
        return p["a"] * (seed % 2)

    return sg.check_gradient(
        cost, lambda p, _: {"a": np.random.randint(2)}, {"a": 1}, progress=progress, **ENDLESS
    )


@pytest.mark.parametrize(
    "work",
    [
        lambda progress: sg.check(coins, progress=progress, **ENDLESS),
        lambda progress: sg.check(branching, progress=progress, **ENDLESS),
        outside,
        lambda progress: sg.study(coins, replicates=10**15, progress=progress),
        lambda progress: sg.study(branching, replicates=10**15, progress=progress),
        lambda progress: sg.advise(coins, seconds=1e6, progress=progress),
        lambda progress: sg.fit(
            lambda m: m.latent("x", sg.Gamma(2, 1).iid(300)), steps=10**7, progress=progress
        ),
    ],
)
def test_ctrl_c_stops_endless_work_while_other_threads_run(work):
    begun = threading.Event()
    threading.Thread(target=lambda: begun.wait() and signal.raise_signal(signal.SIGINT), daemon=True).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        work(lambda *_: begun.set())
    signal.signal(signal.SIGINT, previous)


def test_the_interpreter_is_free_while_rust_works():
    plan, is_done, was_busy = sg.Tape(0).plan(coins), threading.Event(), False

    def work():
        while not is_done.is_set():
            try:
                plan.run_many(5000)
            except sg.UsageError:
                pass

    threading.Thread(target=work, daemon=True).start()
    # Only a thread that runs during the call can find the plan in use.
    while not was_busy:
        try:
            plan.reset_to(0)
        except sg.UsageError as error:
            was_busy = "in use" in str(error)
    is_done.set()


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_numpy_is_all_that_an_import_needs():
    code = "import sys, numpy; old = set(sys.modules); import stochgrad; print(*set(sys.modules) - old)"
    assert {name.split(".")[0] for name in python(code).split()} - sys.stdlib_module_names <= {
        "stochgrad",
        "numpy",
    }


STEPS = """
import os, stochgrad as sg
def model(t):
    z = t.sample("z", sg.Normal(t.param("mu", [0.5, 1.0]), 1.0))
    t.cost((z - 2) ** 2 + t.sample("b", sg.Bernoulli(logits=z), sg.Score(moving_average=0.9)))
t, adam = sg.Tape(0), sg.Optimizer.adam(0.01)
for steps in (2000, int(os.environ.get("STEPS", 30_000))):
    for _ in range(steps):
        adam.step(t, model)["mu"]
    print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_steps_do_not_grow_the_process():
    before, after = map(int, python(STEPS).split())
    assert after - before < 200_000


class Raised(Exception):
    pass


def attempt(action):
    """What `action` gives, or nothing if it raises an error of ours or the test's. A bug is neither."""
    try:
        return action()
    except (sg.Error, Raised) as error:
        assert "a bug in stochgrad" not in str(error)


class MeddlingOp(sg.Op):
    smoothness = "smooth"

    def __init__(self, meddle):
        self.meddle = meddle

    def value(self, x):
        self.meddle()
        return x

    def derivative(self, input, inputs, output, adjoint):
        return self.meddle(*inputs, adjoint)


class MeddlingFamily(sg.Distribution):
    parameters = {"loc": "real"}

    def __init__(self, meddle):
        self.meddle = meddle

    def support(self, p):
        return sg.Support.real()

    def draw(self, p, noise):
        return sg.Draw.path(self.meddle(p[0] + noise.normal()))

    def log_prob(self, p, x):
        return self.meddle(-((x - p[0]) ** 2) / 2)


class MeddlingEstimator(sg.Estimator):
    gate, bias = "score", 1

    def __init__(self, meddle):
        self.meddle = meddle

    def baseline(self, site):
        return self.meddle(site.draw, site.what_if(site.redraw()).cost)


def throw(*_):
    raise Raised


def with_cost(t, x):
    t.cost(x)
    return x


# Each takes a tape, two `Var`s that may be anyone's, and a function that does some other action.
ACTIONS = [
    lambda t, x, y, _: with_cost(t, t.param("a", 0.5)),
    lambda t, x, y, _: t.param("w", np.ones((200, 200))),
    lambda t, x, y, _: with_cost(t, t.sample("z", sg.Normal(x, 1))),
    lambda t, x, y, _: t.sample("b", sg.Bernoulli(logits=x), sg.LeaveOneOut(2)),
    lambda t, x, y, _: with_cost(t, x * y),
    lambda t, x, y, _: x @ x,
    lambda t, x, y, _: x[y > 0],
    lambda t, x, y, _: (bool(x.sum() > 0), repr(y)),
    lambda t, x, y, _: t.grad(x, [y])[0],
    lambda t, x, y, _: t.estimate(x, [y])[0],
    lambda t, x, y, _: t.baseline(x, y),
    lambda t, x, y, _: t.backward(),
    lambda t, x, y, _: t.hessian_vector({"a": 1}),
    lambda t, x, y, _: (t.explain(), t.dump(), t.draws()),
    lambda t, x, y, _: t.reset(),
    lambda t, x, y, _: t.params.update(a=[1, 2]),
    lambda t, x, y, other: with_cost(t, MeddlingOp(other)(x)),
    lambda t, x, y, other: with_cost(t, t.sample("f", MeddlingFamily(other)(x))),
    lambda t, x, y, other: with_cost(t, t.sample("e", sg.Normal(x, 1), MeddlingEstimator(other))),
    lambda t, x, y, other: sg.Optimizer.sgd(0.1).step(t, other),
    lambda t, x, y, other: t.plan(other).run_many(3),
    lambda t, x, y, other: sg.study(other, replicates=2, sampled=True, reference={"a": 0}),
    throw,
]
moves = st.tuples(st.sampled_from(ACTIONS), *[st.sampled_from([0, 0, 0, 1, 2, 5])] * 3)
scripts = st.lists(moves, min_size=1, max_size=3)


class AnyOrder(RuleBasedStateMachine):
    """Keeps every tape and `Var` that it ever saw, those of callbacks too, and uses them anywhere."""

    def __init__(self):
        super().__init__()
        self.tapes = [sg.Tape(0, dtype=np.float32), sg.Tape(0)]
        self.vars = [t.param("a", 0.5) for t in self.tapes]

    def act(self, script):
        """Does the first move. Its callbacks do the rest."""

        def other(*given):
            for t in [thing for thing in given if isinstance(thing, sg.Tape)]:
                self.tapes.append(t)
                self.vars.append(with_cost(t, t.sample("z", sg.Normal(t.param("a", 0.5), 1))))
            self.vars += [thing for thing in given if isinstance(thing, sg.Var)]
            self.act(script[1:])
            return self.vars[-1]

        for action, *ages in script[:1]:
            things = zip([self.tapes, self.vars, self.vars], ages, strict=True)
            result = action(*(kept[-1 - age % len(kept)] for kept, age in things), other)
            if isinstance(result, sg.Var):
                self.vars.append(result)

    @rule(script=scripts)
    def here(self, script):
        attempt(lambda: self.act(script))

    @rule(script=scripts)
    def on_a_fresh_tape(self, script):
        self.tapes.append(sg.Tape(1))
        self.vars.append(self.tapes[-1].param("a", 0.5))
        self.here(script)
        attempt(self.tapes[-1].backward)

    @rule(several=st.lists(scripts, min_size=2, max_size=3))
    def on_threads(self, several):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(self.here, several))

    @precondition(lambda _: hasattr(os, "fork"))
    @rule(script=scripts, meanwhile=scripts)
    def in_a_fork(self, script, meanwhile):
        with ThreadPoolExecutor(1) as pool:
            busy = pool.submit(self.here, meanwhile)
            if (child := os.fork()) == 0:
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(120)
                    self.here(script)
                    os._exit(int(sg.matmul(np.ones((200, 200)), np.ones((200, 200)))[7, 7] != 200))
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
            busy.result()

    def teardown(self):
        t = self.tapes[1]
        t.reset()
        t.cost(t.param("fresh", 3.0) ** 2)
        assert t.backward()["fresh"] == 6


TestAnyOrder = pytest.mark.filterwarnings("ignore")(AnyOrder.TestCase)
TestAnyOrder.settings = settings(
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    stateful_step_count=15,
    derandomize=True,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)

junk = st.recursive(
    st.sampled_from(
        [None, "x", "X", -1, 0, 1, 2, 3, 2**40, 2**63 - 1, -(2**63), 10**400, 0.5, np.nan, np.ones(0)]
    ),
    lambda items: st.lists(items, max_size=3),
    max_leaves=4,
)
CALLABLES = [getattr(module, name) for module in (sg._ops, sg._families) for name in module.__all__]


@pytest.mark.filterwarnings("ignore")
@settings(TestAnyOrder.settings, max_examples=25 * TestAnyOrder.settings.max_examples)
@given(st.sampled_from(CALLABLES), st.lists(junk, min_size=5, max_size=5))
def test_no_argument_makes_an_op_or_a_family_panic(function, args):
    t = sg.Tape(0)
    x = t.param("x", np.eye(2))
    kinds = inspect.signature(function).parameters.values()
    count = sum(parameter.kind == parameter.POSITIONAL_OR_KEYWORD for parameter in kinds)
    args = [x if isinstance(arg, str) and arg == "X" else arg for arg in args]
    if inspect.isclass(function):
        attempt(lambda: t.cost(t.sample("z", function(*args[:count]))))
    else:
        attempt(lambda: t.cost(function(x, *args[: count - 1])))
    attempt(t.backward)
