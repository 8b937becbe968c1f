"""Fits, against posteriors that have a closed form."""

import math

import numpy as np
import pytest
import stochgrad as sg

Y = np.array([1.0, 2.0, 3.0])
MEAN, SD = 1.5, 0.5
EVIDENCE = -1.5 * math.log(2 * math.pi) - math.log(2) - 2.5


def joint(m):
    mu = m.latent("mu", sg.Normal(0, 1))
    m.record("pair", mu * np.ones(2))
    m.observe(sg.Normal(mu, 1), Y)


def masked(m):
    mu = m.flat("mu", sg.Constraint.real())
    m.factor(sg.Normal(0, 1).log_prob(mu))
    m.observe_where(sg.Normal(mu, 1), [*Y, math.nan], [True, True, True, False])


def subsampled(m):
    mu, rows = m.latent("mu", sg.Normal(0, 1)), m.subsample("rows", 3, 2)
    rows.observe(sg.Normal(mu * rows.take(np.ones(3)), np.ones(len(rows))), Y)


def own(g):
    g.latent("mu", sg.Normal(g.param("loc", 1.0), g.param("scale", 1.0, sg.Constraint.positive())))


@pytest.mark.parametrize(
    ("model", "guide"), [(joint, "full_rank"), (masked, "mean_field"), (subsampled, None), (joint, own)]
)
def test_a_fit_finds_the_conjugate_posterior(model, guide):
    posterior = sg.fit(model, guide=guide)
    assert (posterior.mean("mu"), posterior.sd("mu")) == pytest.approx((MEAN, SD), abs=0.04)
    assert posterior.elbo == pytest.approx(EVIDENCE, abs=0.02)


def test_a_posterior_gives_draws_tables_and_a_model():
    posterior = sg.fit(joint, steps=500, seed=3)
    assert posterior.draws(1000)["pair"].shape == (1000, 2) and posterior.is_trusted
    assert posterior.to_pandas()["mean"][0] == posterior.mean("mu")
    assert "<table>" in posterior._repr_html_() and "<svg" in posterior.report().html
    assert sg.Tape(0).plan(posterior.negative_elbo()).run_costs(100).mean() == pytest.approx(
        -EVIDENCE, abs=0.05
    )
    assert sg.check(sg.negative_elbo(joint, guide="mean_field")).verdict == "pass"


def test_a_fits_errors_are_the_users():
    def missing(m):
        m.observe(sg.Normal(m.latent("mu", sg.Normal(0, 1)), 1), [1.0, math.nan])

    with pytest.raises(sg.Error, match="NaN") as caught:
        sg.fit(missing)
    assert caught.value.line == (__file__, missing.__code__.co_firstlineno + 1)
    with pytest.raises(ZeroDivisionError):
        sg.fit(joint, guide=lambda g: 1 / 0)
    with pytest.raises(sg.UsageError, match="mean_field"):
        sg.fit(joint, guide="diagonal")
