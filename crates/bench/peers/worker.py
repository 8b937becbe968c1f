"""What the peers share: the cases, the clock and the requests. Import it before a framework.

A peer starts as `SCRIPT THREADS [MNIST]`, prints `ready`, and answers each line of its input with a number:

    time WORKLOAD SIZE HIDDEN SECONDS    the median microseconds of a unit of work, once warm
    first WORKLOAD SIZE HIDDEN           the seconds taken to set up and take the first step
    check WORKLOAD SIZE HIDDEN FOLDER    the loss on the arrays in FOLDER, where the gradient goes
"""

import gzip
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

THREADS = int(sys.argv[1])
# XLA sizes its pool from the affinity mask, and ignores OMP_NUM_THREADS.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])

Arrays = dict[str, NDArray[np.float64]]
Step = tuple[Callable[[], object], int]  # a step, and how many units of work it does
CHAIN_AT = (0.9, 0.1, -1.0)
MNIST_IMAGES = 12_800
STATES = 5


class Case(NamedTuple):
    """A workload at one size; `src/case.rs` says what the size of each one means."""

    workload: str
    size: int
    hidden: int

    def model(self) -> str:
        """The workload's name, whatever its data."""
        return self.workload.removesuffix("-mnist")

    def batches(self) -> list[NDArray[np.float32]]:
        """The binary images on which a network trains, one batch after another."""
        chances = np.full((self.size, 784), 0.3)
        if self.workload == "vae-mnist":
            rows = max(MNIST_IMAGES // self.size, 1) * self.size
            with gzip.open(Path(sys.argv[2]) / "train-images-idx3-ubyte.gz") as file:
                chances = np.frombuffer(file.read(16 + 784 * rows), np.uint8, offset=16) / 255
        images = np.random.default_rng(0).random(chances.shape) < chances
        return list(images.astype(np.float32).reshape(-1, self.size, 784))

    def networks(self) -> dict[str, list[int]]:
        """The widths of each network, or nothing for a workload without any."""
        h = self.hidden
        return {
            "vae": {"encoder": [784, h, 40], "decoder": [20, h, 784]},
            "iwae": {"encoder": [784, h, h, 100], "decoder": [50, h, h, 784]},
            "sbn": {"encoder": [784, h], "decoder": [h, 784]},
            "conv": {"encoder": [2 * h * 49, 40], "decoder": [20, 2 * h * 49]},
        }.get(self.model(), {})

    def noise_shape(self) -> tuple[int, ...]:
        """The shape of the noise of one training step."""
        return {
            "vae": (self.size, 20),
            "conv": (self.size, 20),
            "iwae": (50, self.size, 50),
            "sbn": (4, self.size, self.hidden),
        }[self.model()]

    def weights(self) -> Arrays:
        """Initial weights, with stochgrad's names, shapes and distribution."""
        rng = np.random.default_rng(0)
        weights = {"prior": np.zeros(self.hidden)} if self.workload == "sbn" else {}
        for name, widths in self.networks().items():
            for i, (m, n) in enumerate(pairwise(widths)):
                weights[f"{name}.{i}.weight"] = rng.uniform(-1, 1, (n, m)) / m**0.5
                weights[f"{name}.{i}.bias"] = rng.uniform(-1, 1, n) / m**0.5
        if self.workload == "conv":
            for i, (m, n) in enumerate(pairwise([1, self.hidden, 2 * self.hidden])):
                for name, outputs in ((f"down.{i}", n), (f"up.{1 - i}", m)):
                    weights[f"{name}.weight"] = rng.uniform(-1, 1, (n, m, 4, 4)) / (16 * m) ** 0.5
                    weights[f"{name}.bias"] = rng.uniform(-1, 1, outputs) / (16 * m) ** 0.5
        return weights

    def point(self) -> Arrays:
        """The parameters of `gp`, `hmm` or `resample`."""
        wave = np.cos(np.arange(STATES))
        match self.workload:
            case "gp":
                return {"log_height": np.array(0.2), "log_length": np.array(0.1), "log_noise": np.array(-1.0)}
            case "hmm":
                transitions = np.cos(np.arange(STATES**2)).reshape(STATES, STATES)
                return {
                    "initial": wave / 2,
                    "transitions": transitions,
                    "means": 2 * wave,
                    "log_scales": 0.3 * wave,
                }
        return {"logits": np.sin(np.arange(self.size))}

    def series(self) -> NDArray[np.float64]:
        """What `gp` and `hmm` explain."""
        return 2 * np.sin(0.05 * np.arange(self.size)) + 0.5 * np.sin(1.7 * np.arange(self.size))

    def distances(self) -> NDArray[np.float64]:
        """The squared distances between the points of `gp`."""
        return (0.05 * (np.arange(self.size)[:, None] - np.arange(self.size))) ** 2

    def replicates(self) -> int:
        """How many chains `chain-many` runs in a step."""
        return 10_000 * max(1000 // self.size, 1)

    def logit(self) -> float:
        """The logit of the coin in `walk`."""
        return 2 + float(np.log(self.size))


def median_micros(step: Callable[[], object], units: int, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times) / units


def read(case: Case, folder: Path) -> Arrays:
    arrays = {path.stem: np.fromfile(path, "<f8") for path in folder.glob("*.input")}
    if case.networks():
        shapes = {name: w.shape for name, w in case.weights().items()}
        shapes |= {"x": (case.size, 784), "noise": case.noise_shape()}
        return {name: arrays[name].reshape(shape) for name, shape in shapes.items()}
    return arrays


def swap_features(arrays: Arrays, first: int, second: int) -> Arrays:
    """Reorders the features that the linear layers of `conv` see, from [first, second] to the reverse.

    The peers are faster with the channels last, and this saves them a copy at every step.
    """
    swapped = dict(arrays)
    for name, before in (("encoder.0.weight", 40), ("decoder.0.weight", 1), ("decoder.0.bias", 1)):
        swapped[name] = (
            arrays[name].reshape(before, first, second, -1).swapaxes(1, 2).reshape(arrays[name].shape)
        )
    return swapped


def serve(prepare: Callable[[Case], Step], check: Callable[[Case, Arrays], tuple[float, Arrays]]) -> None:
    """Answers requests until the input ends."""

    prepared = cache(prepare)

    # It is run again if another case has had the caches and the spare memory since.
    @lru_cache(maxsize=1)
    def warm(case: Case) -> Step:
        step, units = prepared(case)
        step()
        return step, units

    print("ready", flush=True)
    for line in sys.stdin:
        request, workload, size, hidden, *rest = line.rstrip("\n").split(" ", 4)
        case = Case(workload, int(size), int(hidden))
        if request == "time":
            answer = median_micros(*warm(case), float(rest[0]))
        elif request == "first":
            start = time.perf_counter()
            warm(case)
            answer = time.perf_counter() - start
        else:
            folder = Path(rest[0])
            if workload == "conv":
                answer, gradient = check(case, swap_features(read(case, folder), 2 * case.hidden, 49))
                gradient = swap_features(gradient, 49, 2 * case.hidden)
            else:
                answer, gradient = check(case, read(case, folder))
            for name, slope in gradient.items():
                slope.astype("<f8").tofile(folder / f"{name}.gradient")
        print(answer, flush=True)
