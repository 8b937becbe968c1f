"""Checks, studies, executors and advice."""

import json
import math
import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
import stochgrad as sg
from distributed import Client, LocalCluster


def model(t):
    z = t.sample("z", sg.Normal(t.param("mu", 0.5), 1.0))
    b = t.sample("b", sg.Bernoulli(logits=z), sg.LeaveOneOut(4))
    t.cost((z - 2) ** 2 + 3 * b)


def square(t):
    t.cost(t.sample("x", sg.Normal(t.param("m", 1.0), 1.0)) ** 2)


def test_a_check_passes_a_sound_model_and_fails_a_forced_path():
    assert sg.check(model).verdict == sg.check(square, order=2, dtype=np.float32).verdict == "pass"
    findings = sg.check(
        lambda t: t.cost(t.sample("z", sg.Normal(t.param("mu", 1.0), 1)) > 0),
        controls=sg.Controls(force_pathwise="z"),
        params={"mu": 0.0},
    )
    slope = findings.to_pandas().set_index("name").loc["d/dmu"]
    assert (slope.estimate, slope.truth) == pytest.approx((0, 1 / math.sqrt(2 * math.pi)), abs=1e-3)
    with pytest.raises(sg.BiasError, match="Fail"):
        findings.expect_pass()


NOISE = np.random.default_rng(0).standard_normal(2**20)


def draw(p, seed):
    return p["mu"] + NOISE[seed % len(NOISE)]


def step(p, seed):
    return draw(p, seed) > 0


def bowl(p, seed):
    return p["mu"] * draw(p, seed)


def score(cost, p, seed):
    return cost(p, seed) * (draw(p, seed) - p["mu"])


@pytest.mark.parametrize(
    ("cost", "slope", "verdict"),
    [
        (step, lambda p, seed: 0.0, "fail"),
        (step, partial(score, step), "pass"),
        (bowl, partial(score, bowl), "fail"),
        (bowl, draw, "fail"),
        (bowl, lambda p, seed: draw(p, seed) + score(bowl, p, seed), "pass"),
    ],
)
def test_a_gradient_from_outside_fails_if_it_drops_a_term(cost, slope, verdict):
    findings = sg.check_gradient(cost, lambda p, seed: {"mu": slope(p, seed)}, {"mu": 0.5}, tolerance=0.2)
    assert findings.verdict == verdict


def test_an_outside_cost_may_have_a_domain_and_be_single():
    def cost(p, seed):
        return np.float32(math.sqrt(p["v"])) * np.float32(1 + NOISE[seed % 999] ** 2)

    findings = sg.check_gradient(
        cost, lambda p, seed: {"v": cost(p, seed) / 2 / p["v"]}, {"v": 1e-3}, tolerance=0.2
    )
    assert findings.verdict == "pass"
    with pytest.raises(ValueError, match="math domain|nonnegative"):
        sg.check_gradient(cost, lambda p, seed: p, {"v": -1.0})
    with pytest.raises(sg.Error, match="`gradient` returned"):
        sg.check_gradient(cost, lambda p, seed: 1.0, {"v": 1.0})


def test_a_study_gives_the_closed_forms_and_shows_itself(tmp_path):
    label = "-<b>score</b>"
    comparison = sg.study(square, {"path": sg.Pathwise(), label: {"x": sg.Score()}}, replicates=2000)
    path, scored = comparison.get("path", "m"), comparison.get(label, "m")
    # With x = 1 + e, the score's estimate is e + 2e² + e³.
    assert (path.mean, path.variance, scored.mean, scored.variance) == pytest.approx((2, 4, 2, 30), rel=1e-4)
    frame = comparison.to_pandas()
    assert frame["estimator"].tolist() == ["path", label] and frame["variance"][1] == scored.variance
    for shown in (comparison, comparison.sources(), comparison.report()):
        assert "score" in shown._repr_html_() and "<b>" not in shown._repr_html_()
    comparison.save_json(tmp_path / "study.json")
    for copy in (sg.Comparison.open(tmp_path / "study.json"), pickle.loads(pickle.dumps(comparison))):
        assert copy.get(label, "m") == scored


def at(m):
    return sg.Study(square, {"score": sg.Score()}, params={"m": m})


def test_a_sweep_follows_its_value():
    sweep = sg.sweep("m", [0, 2], at, replicates=500)
    assert [each.variance for each in sweep.totals()] == pytest.approx([15, 87], rel=1e-4)
    assert sweep.at(2).get("score", "m").mean == pytest.approx(4, rel=1e-4)
    for picture in (sweep.variance_plot(), sg.diagram(model)):
        assert ElementTree.fromstring(picture._repr_svg_()).tag.endswith("svg")


def test_advice_prints_python_that_applies_it():
    def coins(t):
        t.cost((t.sample("b", sg.Bernoulli(logits=t.param("a", [-1.0, 0.4]))).sum() + 30) ** 2)

    advice, t = sg.advise(coins, seconds=1), sg.Tape(0)
    exec(next(line.strip() for line in repr(advice).splitlines() if "set_controls" in line), dict(t=t, sg=sg))
    coins(t)
    assert list(advice.choices) == ["b"] and t.explain().site("b").estimator != "Score"
    codes = [row[advice.table.columns.index("estimator")] for row in advice.table.rows]
    assert len([sg._study.estimator_of(code) for code in codes if code != "as it was"]) > 3


VARIANTS = {"own": {}, "average": {"b": sg.Score(moving_average=0.9)}, "refused": {"b": sg.Pathwise()}}
run = partial(sg.study, variants=VARIANTS, replicates=12_000, seed=5, sampled=True)


def assert_same(found, expected, place=""):
    """All that two comparisons hold is equal up to rounding, but for their times."""
    if isinstance(found, sg.Comparison):
        assert_same(json.loads(found.to_json()), json.loads(expected.to_json()))
    elif isinstance(found, dict):
        assert found.keys() == expected.keys(), place
        for key in found.keys() - {"timing"}:
            assert_same(found[key], expected[key], f"{place}.{key}")
    elif isinstance(found, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, place)
    else:
        assert found == (pytest.approx(expected, rel=1e-9) if isinstance(found, float) else expected), place


@pytest.fixture(scope="module")
def local():
    return run(model)


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))],
)
def test_a_pool_gives_the_local_study_and_sweep(pool, local):
    with pool(2) as executor:
        assert_same(run(model, executor=executor, tasks=7), local)
        sweep = partial(sg.sweep, "m", [0, 2], at, replicates=range(100, 700))
        assert_same(sweep(executor=executor), sweep())
        with pytest.raises(sg.DomainError, match=f"{os.path.basename(__file__)}:"):
            sg.study(model, params={"mu": math.nan}, executor=executor)
        with pytest.raises(sg.UsageError, match=f"{os.path.basename(__file__)}:"):
            sg.study(model, {"x": {"typo": sg.Score()}}, replicates=10, executor=executor)


def test_dask_gives_the_local_study_though_a_worker_is_killed(local, tmp_path):
    def fatal(t):
        # The first worker to get midway dies there.
        if 6000 < t.replicate < 10_000 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        model(t)

    settings = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with LocalCluster(**settings, local_directory=tmp_path) as cluster, Client(cluster) as client:
        assert_same(run(model, executor=client.get_executor(), tasks=5), local)
        assert_same(run(fatal, executor=client.get_executor(), tasks=8), local)
    assert (tmp_path / "killed").exists()
