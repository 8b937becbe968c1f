"""A seed gives the same draws and gradients as in Rust, and all that Rust has is here."""

import ast
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import stochgrad as sg

HERE = Path(__file__).parent
ROWS = [line.split("\t") for line in (HERE / "parity.tsv").read_text().splitlines()]
ENGINE = HERE.parents[1] / "stochgrad" / "src"
GENERATOR = runpy.run_path(str(HERE.parent / "generate.py"))


def family_row(code, width):
    t = sg.Tape(7, dtype=width)
    a, b, c, v = t.param("a", 0.3), t.param("b", 1.7), t.param("c", 0.4), t.param("v", [0.3, -1.0, 1.0])
    p, m = v.softmax(), v.exp().diag_embed() + (v[:, None] * v).tril(-1)
    dist = eval(code, vars(sg) | dict(a=a, b=b, c=c, v=v, p=p, m=m))
    draws = [t.sample("x", dist), t.sample("x", dist.iid([2]))]
    for x in draws:
        t.cost((x + 0.5).sin())
    return [*(x.peek() for x in draws), *t.backward().values()]


def estimator_row(code, site):
    t = sg.Tape(7)
    for _ in range(2):
        t.reset()
        v = t.param("v", [0.3, -1.0, 1.0])
        x = t.sample(
            "x", sg.Normal(v, 1) if site == "normal" else sg.Bernoulli(logits=v), eval(code, vars(sg))
        )
        t.cost((x * [1, -2, 3]).sum().softplus())
        t.cost(x > 0.5 if code == "Boundary()" else x)
        row = [x.peek(), t.backward()["v"]]
    return row


@pytest.mark.filterwarnings("ignore::stochgrad.BiasWarning")
@pytest.mark.parametrize(("kind", "code", "numbers"), ROWS, ids=[" ".join(row[:2]) for row in ROWS])
def test_a_seed_gives_what_it_gives_in_rust(kind, code, numbers):
    arrays = (family_row if kind in ("f32", "f64") else estimator_row)(code, kind)
    assert all(x.dtype == (np.float32 if kind == "f32" else np.float64) for x in arrays)
    tolerance = 1e-4 if kind == "f32" else 1e-10
    found = np.concatenate([x.ravel() for x in arrays])
    np.testing.assert_allclose(found, ast.literal_eval(numbers), rtol=tolerance, atol=tolerance)


def exported(folder):
    """The types that a folder of the engine exports."""
    uses = re.findall(r"^pub use (.*?);", (ENGINE / folder / "mod.rs").read_text("utf-8"), re.M | re.S)
    return set(re.findall(r"\b[A-Z]\w+", " ".join(uses)))


def public_methods(kind):
    """The public functions of the engine's `impl` blocks whose type matches the pattern `kind`."""
    blocks = re.findall(
        rf"^impl(?:<[^>]*>)? {kind} {{\n(.*?)^}}", "".join(GENERATOR["sources"]()), re.M | re.S
    )
    return set(re.findall(r"(?<!hidden\)\]\n)^    pub fn (\w+)", "".join(blocks), re.M))


def test_every_family_and_estimator_is_here_and_is_compared():
    names = (exported("dist") | exported("estimator")) - {"Dist", "ScoreWithBaseline"}
    assert len(names) > 45
    assert names == {code.split("(")[0] for _, code, _ in ROWS}


def test_every_constructor_of_a_family_is_in_the_table():
    table = {row.name for row in GENERATOR["rows"]("families")}
    # Binomial's pair for a plain `n` adds nothing, and the other two make no distribution.
    table |= {"Binomial::logits", "Binomial::probs", "HiddenMarkov::log_evidence", "HiddenMarkov::marginals"}
    assert table == {f"{name}::{new}" for name in exported("dist") for new in public_methods(name)}


def test_every_op_is_a_method_and_a_function():
    pointwise = re.findall(r"^    pub fn (\w+)\(\w+: \w+[^{\n]*\) as ", "".join(GENERATOR["sources"]()), re.M)
    ops = public_methods(r"Var<'\w+, T>") | set(pointwise)
    ops -= {"handle", "recall", "fail"}  # Python has references and exceptions.
    only_methods = {"item", "value", "peek", "shape", "constant", "param", "apply", "require"}
    assert {"exp", "cholesky", "conv2d", "select"} < ops
    assert [name for name in ops - only_methods if not hasattr(sg, name)] == []
    assert [name for name in ops if not hasattr(sg.Var, name)] == []


def test_every_method_of_a_distribution_is_here():
    methods = public_methods(r"Dist<'\w+, T>") - {"new", "shared"}
    assert "log_prob" in methods
    assert [name for name in methods if not hasattr(sg.Dist, name)] == []


def test_the_generated_files_follow_the_table():
    def code(text):
        return ast.dump(ast.parse(re.sub(r'(?s)""".*?"""', "...", text)))

    for path, write in GENERATOR["FILES"].items():
        assert code(path.read_text("utf-8")) == code(write()), "run generate.py"


def test_all_that_is_public_has_a_docstring():
    things = {name: thing for name, thing in vars(sg).items() if not name.startswith("_")}
    for name, kind in list(things.items()):
        if inspect.isclass(kind) and not issubclass(kind, Exception | tuple | float):
            members = {key: member for key, member in inspect.getmembers(kind) if not key.startswith("_")}
            own = {key: m for key, m in members.items() if inspect.isfunction(m) or isinstance(m, property)}
            things |= {f"{name}.{key}": member for key, member in own.items()}
    inherited = ("Gradients.", "Params.")  # from `collections.abc`
    assert [name for name, x in things.items() if not x.__doc__ and not name.startswith(inherited)] == []
