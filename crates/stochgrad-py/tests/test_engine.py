"""Hessians, training, plans, and rules that are written in Python."""

import math

import numpy as np
import pytest
import stochgrad as sg


def quadratic(t):
    z = t.sample("z", sg.Normal(t.param("mu", [0.0, 1.0]), 0.1))
    t.cost((z - t.input("target", [2.0, 3.0])) ** 2)
    return [z]


def test_second_derivatives_are_those_of_the_closed_form():
    t = sg.Tape(0)
    a, w = t.param("a", 2.0), t.param("w", [1.0, 3.0])
    t.cost(a * w**3)
    assert np.array_equal(t.hessian()["a", "w"], [3, 27])
    assert np.array_equal(t.hessian().get("w", "w"), [[12, 0], [0, 36]])
    assert t.hessian().gradients["a"] == 28
    assert np.array_equal(t.hessian_vector({"a": 1, "w": [1, 0]})["w"], [15, 27])
    slope = t.grad(t.surrogate(3), [w])[0]
    assert np.array_equal(t.grad(t.grad(slope, [w])[0], [w])[0].peek(), [12, 12])


def test_explanations_and_draws_describe_the_sites():
    t = sg.Tape(0, controls=sg.Controls({"z": sg.Score()}, fix={("z", 0): 1.5}))
    quadratic(t)
    site, draw = t.explain().site("z"), t.draws()[0]
    assert (site.estimator, site.shape, site.line.file, site.is_open) == ("Score", (2,), __file__, False)
    assert [label.kind for label in t.explain().labels] == ["fixed"]
    assert (draw.distribution, draw.value.tolist(), draw.line) == ("Normal", [1.5, 1.5], site.line)
    assert t.explain().to_pandas()["name"].tolist() == ["z"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tape_and_its_plan_train_alike(dtype):
    t = sg.Tape(3, dtype=dtype)
    plan = t.plan(quadratic, watching=True)
    eager, planned = (sg.Optimizer.adam(sg.Schedule.cosine(0.1, 300).warm_up(5)) for _ in range(2))
    for _ in range(300):
        eager.step(t, quadratic)
        planned.step_plan(plan)
    assert (t.params["mu"].dtype, t.replicate, plan.replicate, eager.steps) == (dtype, 300, 300, 300)
    np.testing.assert_allclose(t.params["mu"], [2, 3], atol=0.05)
    np.testing.assert_allclose(plan.params["mu"], t.params["mu"], atol=1e-4)
    plan.set_input("target", [0, 0])
    np.testing.assert_allclose(plan.run()["mu"], 2 * plan.watched[0], rtol=1e-6)


def test_an_optimiser_moves_any_dict_by_any_gradient():
    params, sgd = {"w": np.array([1.0, 2.0])}, sg.Optimizer.sgd(lambda step: 1 / (1 + step), momentum=0.5)
    sgd.update(params, {"w": [1, 0]})
    sgd.update(params, {"w": [1, 0]})
    assert params["w"].tolist() == [1 - 1 - 1.5 / 2, 2]


def test_a_constraint_holds_while_its_parameter_learns():
    def scale(t):
        return t.param("scale", 1.0, sg.Constraint.positive())

    t, adam = sg.Tape(0), sg.Optimizer.adam(0.05)
    for _ in range(500):
        adam.step(t, lambda t: t.cost(-sg.Normal(0, scale(t)).log_prob([-0.1, 0.1])))
    assert scale(t).item() == pytest.approx(0.1, abs=1e-3)
    assert sg.Constraint.positive().constrain(t.params["scale.free"]) == pytest.approx(scale(t).item())


def test_layers_compute_what_their_parameters_say():
    t, images = sg.Tape(0), np.arange(32.0).reshape(2, 1, 4, 4) / 32
    features = sg.Conv2d("conv", 1, 3, 2, stride=2)(t.constant(images))
    out = sg.Mlp("net", [12, 5, 2], "tanh")(features.reshape(2, -1))
    assert sg.ConvTranspose2d("up", 3, 1, (2, 3), stride=2, output_padding=1)(features).shape == (2, 1, 5, 6)
    p = t.declared_params()
    conv = np.einsum("niajb,oab->noij", images.reshape(2, 2, 2, 2, 2), p["conv.weight"][:, 0])
    hidden = (conv + p["conv.bias"].reshape(3, 1, 1)).reshape(2, -1) @ p["net.0.weight"].T + p["net.0.bias"]
    np.testing.assert_allclose(out.peek(), np.tanh(hidden) @ p["net.1.weight"].T + p["net.1.bias"])


def test_many_replicates_are_those_of_single_runs():
    plan = sg.Tape(1).plan(quadratic, checked=True)
    many = plan.run_many(range(5, 605))
    plan.reset_to(500)
    one = plan.run()
    assert many.gradients["mu"].shape == (600, 2)
    np.testing.assert_allclose(many.gradients["mu"][495], one["mu"])
    np.testing.assert_allclose([many.costs[495], plan.run_costs(501)[500]], one.cost)


def test_a_run_goes_on_from_its_snapshot(tmp_path):
    t, adam, later, fresh = sg.Tape(1), sg.Optimizer.adam(0.1), sg.Tape(1), sg.Optimizer.adam(0.1)
    adam.step(t, quadratic)
    sg.Snapshot(t, {"adam": adam}).save(tmp_path / "run.safetensors")
    sg.Snapshot.open(tmp_path / "run.safetensors").restore(later, quadratic, {"adam": fresh})
    adam.step(t, quadratic)
    fresh.step(later, quadratic)
    assert np.array_equal(later.params["mu"], t.params["mu"])


class Asinh(sg.Op):
    smoothness, axes = "smooth", "elementwise"

    def value(self, x):
        return np.arcsinh(x)

    def derivative(self, input, inputs, output, adjoint):
        return adjoint / np.sqrt(1 + inputs[0] ** 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_op_serves_tapes_plans_and_second_orders(dtype):
    def model(t):
        t.cost(Asinh()(t.param("a", 0.75)))

    t = sg.Tape(0, dtype=dtype)
    model(t)
    assert (t.backward()["a"], t.plan(model).run()["a"]) == pytest.approx((0.8, 0.8))
    assert t.hessian()["a", "a"] == pytest.approx(-0.75 * 0.8**3)


def test_a_wrong_derivative_is_caught_and_named():
    class Wrong(Asinh):
        def derivative(self, input, inputs, output, adjoint):
            return adjoint

    findings = sg.check(lambda t: t.cost(Wrong()(t.param("a", 0.75))))
    assert findings.verdict == "fail" and "Wrong" in findings.suspects[0] and __file__ in findings.suspects[0]


def test_a_black_box_is_scored_and_refuses_a_parameter():
    class Positive(sg.Op):
        def value(self, x):
            return x > 0

    comparison = sg.study(
        lambda t: t.cost(t.sample("z", sg.Normal(t.param("a", 0.0), 1)).apply(Positive())),
        {"auto": {}},
        replicates=4000,
        sampled=True,
        reference={"a": 0.0},
    )
    mean = comparison.get("auto", "a").mean
    assert abs(mean - 1 / math.sqrt(2 * math.pi)) < 4 * mean.error < 0.05
    with pytest.raises(sg.BiasError, match="smoothness"):
        sg.check(lambda t: t.cost(Positive()(t.param("a", 1.0))))


class Rayleigh(sg.Distribution):
    parameters = {"scale": "positive"}

    def support(self, p):
        return sg.Support.positive()

    def draw(self, p, noise):
        return sg.Draw.value(noise.each(p, lambda p, rng: rng.rayleigh(p[0])))

    def log_prob(self, p, x):
        return np.log(x / p[0] ** 2) - (x / p[0]) ** 2 / 2

    def kl(self, q, other, p):
        return 2 * np.log(p[0] / q[0]) + (q[0] / p[0]) ** 2 - 1 if isinstance(other, Rayleigh) else None


class ImplicitRayleigh(Rayleigh):
    def cdf(self, p, x):
        return -np.expm1(-((x / p[0]) ** 2) / 2)


class ExplicitRayleigh(Rayleigh):
    def draw(self, p, noise):
        return sg.Draw.path(p[0] * np.sqrt(-2 * np.log(noise.uniform())))


@pytest.mark.parametrize(
    ("family", "estimator"),
    [(Rayleigh, "Score"), (ImplicitRayleigh, "Pathwise"), (ExplicitRayleigh, "Pathwise")],
)
def test_a_family_gets_the_best_gradient_that_its_rules_allow(family, estimator):
    t = sg.Tape(0)
    t.cost(t.sample("x", family()(t.param("scale", np.full(4000, 1.5)))) ** 2)
    slopes = t.backward()["scale"]
    assert t.explain().site("x").estimator == estimator
    assert abs(slopes.mean() - 6) < 4 * slopes.std() / math.sqrt(4000) < 2


def test_a_family_has_its_domain_and_its_divergence():
    t = sg.Tape(0)
    assert t.kl(Rayleigh()(1.0), ExplicitRayleigh()(2.0)).item() == pytest.approx(math.log(4) - 0.75)
    with pytest.raises(sg.DomainError, match="Rayleigh: scale = -1"):
        t.sample("x", Rayleigh()(-1))


class SelfCritical(sg.Estimator):
    gate, bias = "score", 1

    def baseline(self, site):
        return site.what_if(site.redraw()).cost


class BothSides(sg.Estimator):
    gate, bias = "closed", 1

    def correction(self, site):
        if site.family != "Bernoulli":
            site.refuse("expected a coin")
        gap = site.what_if(1).cost - site.what_if(0).cost
        return gap.stop_gradient() * site.log_prob(1).exp()


class Halved(sg.Estimator):
    gate, bias = "closed", 1

    def correction(self, site):
        return site.score_term(site.draw, site.credited_cost() / 2)


@pytest.mark.parametrize(("rule", "verdict"), [(SelfCritical, "pass"), (BothSides, "pass"), (Halved, "fail")])
def test_an_estimator_is_checked_as_a_built_in_one_is(rule, verdict):
    def model(t):
        t.cost((5 + t.sample("b", sg.Bernoulli(logits=t.param("a", 0.4)), rule())) ** 2)

    assert sg.check(model).verdict == verdict


def test_an_estimator_may_refuse_a_site():
    comparison = sg.study(
        quadratic, {"mine": BothSides(), "auto": {}}, replicates=10, sampled=True, reference={"mu": [-4, -4]}
    )
    assert list(comparison.refusals) == ["mine"] and "expected a coin" in comparison.refusals["mine"]


@pytest.mark.parametrize("dist", [sg.Weibull(math.sqrt(2), 2), ImplicitRayleigh()(1)])
def test_a_cdf_gives_tails_and_quantiles(dist):
    chance = 1 - math.exp(-2)
    found = dist.cdf(2), dist.log_cdf(2), dist.log_survival(2), dist.quantile(chance)
    assert found == pytest.approx((chance, math.log(chance), -2, 2))


def test_summaries_have_their_closed_forms():
    t, gamma = sg.Tape(0), sg.Gamma(3, 2)
    assert [summary(gamma).item() for summary in (t.mean, t.mode, t.variance)] == pytest.approx(
        [1.5, 1, 0.75]
    )
    assert t.entropy(sg.Uniform(0, 2)).item() == pytest.approx(math.log(2))
    assert sg.Mixture([0.25, 0.75], sg.Normal([-1, 1], 1)).posterior(0) == pytest.approx([0.25, 0.75])
    logs = np.log([0.25, 0.75]), np.log(np.full((2, 2), 0.5)), np.log([[0.8, 0.4]])
    assert sg.HiddenMarkov.log_evidence(*logs) == pytest.approx(math.log(0.5))
    assert sg.HiddenMarkov.marginals(*logs)[0] == pytest.approx([0.4, 0.6])


def test_a_rule_is_used_as_it_was_and_can_leave_no_state():
    class Scaled(sg.Op):
        smoothness, factor = "smooth", 2

        def value(self, x):
            self.factor, factor = 7, self.factor
            return factor * x

        def derivative(self, input, inputs, output, adjoint):
            return self.factor * adjoint

    t, scaled = sg.Tape(0), Scaled()
    t.cost(scaled(t.param("a", 1)))
    scaled.factor = 3
    assert t.backward()["a"] == t.total_cost() == 2


def test_a_loop_by_hand_can_move_what_the_model_has_just_declared():
    for move in (
        lambda t, g: t.params.update(a=t.params["a"] - g["a"]),
        lambda t, g: sg.Optimizer.sgd(1).update(t.params, g),
    ):
        t = sg.Tape(0)
        t.cost(3 * t.param("a", 1))
        move(t, t.backward())
        t.reset()
        assert dict(t.params) == {"a": -2}
