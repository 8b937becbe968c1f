"""Times the package beside Rust and PyTorch, on three workloads of `crates/bench`.

    python speed.py THREADS BENCH PYTHON

BENCH is a release build of `stochgrad-bench`, and PYTHON an interpreter that has PyTorch.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import stochgrad as sg

ROUNDS, SECONDS = 9, 0.15
Step = tuple[Callable[[], object], int]  # a step, and how many units of work it does


def chain(t: sg.Tape) -> None:
    a, b, scale = t.param("a", 0.9), t.param("b", 0.1), t.param("s", -1.0).exp()
    x = t.constant(0.0)
    for _ in range(100):
        x = t.sample("z", sg.Normal((a * x + b).tanh(), scale))
    t.cost(x**2)


def eager_chain() -> Step:
    t = sg.Tape(0)

    def step() -> None:
        chain(t)
        t.backward()
        t.reset()

    return step, 1


def many_chains() -> Step:
    plan, pool, share = sg.Tape(0).plan(chain), ThreadPoolExecutor(), 100_000 // sg.threads()
    plans = [plan.clone() for _ in range(sg.threads())]

    def total(place: int) -> list[float]:
        many = plans[place].run_many(range(place * share, (place + 1) * share))
        return [float(slopes.sum()) for slopes in many.gradients.values()]

    return lambda: list(pool.map(total, range(len(plans)))), 100_000


def planned_vae() -> Step:
    batch = (np.random.default_rng(0).random((128, 784)) < 0.3).astype(np.float32)

    def vae(t: sg.Tape) -> None:
        x = t.input("x", batch)
        code = sg.Mlp("encoder", [784, 400, 40])(x)
        q = sg.Normal(code[:, :20], code[:, 20:].exp())
        p = sg.Bernoulli(logits=sg.Mlp("decoder", [20, 400, 784])(t.sample("z", q)))
        t.cost((t.kl(q, sg.Normal(0, 1)).sum_axis(-1) - p.log_prob(x).sum_axis(-1)).mean())

    plan, adam = sg.Tape(0, dtype=np.float32).plan(vae), sg.Optimizer.adam(1e-3)

    def step() -> None:
        plan.set_input("x", batch)
        adam.step_plan(plan)

    return step, 1


def micros(step: Callable[[], object], units: int) -> float:
    """The median microseconds of a unit of work."""
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times) / units


def race(case: str, ours: Step, other: str, command: list[str]) -> None:
    """Takes turns with a worker of the benchmark, and prints the medians over the rounds."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        assert worker.stdin and worker.stdout and worker.stdout.readline()
        rounds = []
        for _ in range(ROUNDS):
            print("time", case, SECONDS, file=worker.stdin, flush=True)
            rounds.append((float(worker.stdout.readline()), micros(*ours)))
    theirs, own = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(theirs / own for theirs, own in rounds)
    print(f"{case.split()[0]}: {own:.4g} µs, {other} {theirs:.4g} µs, {ratio:.3g} times its speed")


if __name__ == "__main__":
    threads, bench, python = sys.argv[1:]
    sg.set_threads(int(threads))
    torch = [python, str(Path(__file__).parents[1] / "bench/peers/with_torch.py"), threads]
    rust = [bench, "--serve", "--form", "planned", "--threads", threads]
    race("chain 100 0", eager_chain(), "PyTorch", torch)
    race("chain-many 100 0", many_chains(), "Rust", rust)
    race("vae 128 400", planned_vae(), "Rust", rust)
