"""Studies of estimators, here or on an executor; and advice and diagrams."""

from __future__ import annotations

import pathlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from . import _estimators
from ._check import Progress, follower
from ._convert import Path, here
from ._display import Diagram, Measurement, Picture, Report, Shown, Table, measured
from ._errors import Error, UsageError, in_python
from ._estimators import AnyControls, BuiltIn, Controls, as_controls
from ._native import Object, call
from ._nn import expect
from ._tape import Model, Tape, span

if TYPE_CHECKING:
    from concurrent.futures import Executor

# Unless the user says, a study is cut into so many tasks, of at least so many replicates.
TASKS, LEAST_TASK = 64, 256


@dataclass(frozen=True)
class Summary:
    """The figures of one variant, for an entry of the gradient, a parameter, or the whole gradient.

    Over several entries, the `mean` and the `bias` are norms and the `variance` is a sum. `seconds` is one
    thread's time for a replicate. The variance `is_settled` if its error is at most a tenth of it.
    """

    label: str
    swept: float | None
    mean: Measurement
    bias: Measurement | None
    variance: Measurement
    signal_to_noise: Measurement
    seconds: Measurement
    variance_times_seconds: Measurement
    is_biased: bool
    is_exact: bool
    is_settled: bool


class Comparison(Shown):
    """The result of a study or a sweep. It prints as a table, and can be pickled."""

    def __init__(self, native: Object) -> None:
        self._native = native

    @staticmethod
    def from_json(json: str) -> Comparison:
        """Reads what `to_json` wrote, here or in Rust."""
        return Comparison(call("comparison", json))

    @staticmethod
    def open(path: Path) -> Comparison:
        """Opens a file that `save_json` wrote."""
        return Comparison.from_json(pathlib.Path(path).read_text("utf-8-sig", "replace"))

    @property
    def replicates(self) -> int:
        """How many replicates each variant ran."""
        return self._native.record("replicates")

    @property
    def refusals(self) -> dict[str, str]:
        """For each variant that the engine refused, the reason."""
        return {label: in_python(why) for label, why in self._native.record("refusals").items()}

    def get(self, label: str, entry: str) -> Summary:
        """The figures of a variant for a parameter, such as `w`, or for an element, such as `w[1, 0]`."""
        return Summary(**measured(self._native.ask("get", label, entry)))

    def totals(self) -> list[Summary]:
        """The figures of the whole gradient, for each variant that ran, at each point of a sweep."""
        return [Summary(**measured(record)) for record in self._native.ask("totals")]

    def at(self, x: float) -> Comparison:
        """The part of a sweep at one of its values."""
        return Comparison(self._native.ask("at", x))

    def merge(self, other: Comparison) -> Comparison:
        """The comparison that one study of both ranges of replicates would have given, up to rounding."""
        return Comparison(self._native.ask("merge", expect(other, Comparison)._native))

    def table(self) -> Table:
        """The table for reading."""
        return Table(self._native.ask("table"))

    def full_table(self) -> Table:
        """Every entry of every variant, with each figure and its standard error."""
        return Table(self._native.ask("full_table"))

    def sources(self) -> Table:
        """Where each variant's variance comes from: its shares by parameter, and by site."""
        return Table(self._native.ask("sources"))

    def to_pandas(self) -> Any:
        """`full_table` as a `pandas.DataFrame`."""
        return self.full_table().to_pandas()

    def to_csv(self) -> str:
        """`full_table` as CSV."""
        return self.full_table().to_csv()

    def to_json(self) -> str:
        """All that was measured, as versioned JSON."""
        return self._native.ask("json")

    def save_json(self, path: Path) -> None:
        """Writes `to_json` to a file, which holds either its old contents or all the new."""
        self._native.ask("save_json", path)

    def report(self, title: str = "Study") -> Report:
        """A page with the variants ranked, or a sweep's plots, and then all figures."""
        return Report(self._native.ask("report", title))

    def variance_plot(self) -> Picture:
        """The variance of each variant against the swept value."""
        return Picture(self._native.ask("variance_plot"))

    _table = table

    @property
    def _text(self) -> str:  # type: ignore[override]
        return self._native.ask("text")

    def __reduce__(self) -> tuple[Any, ...]:
        return Comparison.from_json, (self.to_json(),)


@dataclass(frozen=True)
class Study:
    """What is studied at one point of a `sweep`. Its fields are the arguments of `study`."""

    model: Model
    variants: Mapping[str, AnyControls] = field(default_factory=dict)
    _: KW_ONLY
    params: Mapping[str, ArrayLike] = field(default_factory=dict)
    reference: Mapping[str, ArrayLike] = field(default_factory=dict)

    @property
    def _recipe(self) -> tuple[object, ...]:
        variants = {label: as_controls(each) for label, each in expect(self.variants, Mapping).items()}
        return Tape._runner(self.model), variants, self.params, self.reference


class Stopped(Exception):
    """Ends a task on a thread, once nobody waits for it."""


@dataclass
class Job:
    """A study or a sweep. Called on some of its replicates, it is a task that any executor can run."""

    request: str
    subject: object
    options: dict[str, Any]
    is_stopped: bool = False

    def run(self, executor: Executor | None, tasks: int | None, progress: Progress | None) -> Comparison:
        """Runs it here, or sends out its tasks and merges their results in order."""
        follow, (start, end) = follower(progress), self.options["range"]
        if executor is None or end <= start:
            return Comparison(call(self.request, self.subject, self.options, follow))
        count = end - start
        tasks = min(TASKS, -(-count // LEAST_TASK)) if tasks is None else min(expect(tasks, int), count)
        if tasks < 1:
            raise here(UsageError(f"{tasks} tasks; expected at least one"))
        edges, futures = [start + count * place // tasks for place in range(tasks + 1)], []
        try:
            for place in range(tasks):
                futures.append(executor.submit(self, edges[place], edges[place + 1]))
            total = Comparison.from_json(futures[0].result())
            for future in futures[1:]:
                follow(self.request, total.replicates, count)
                total = total.merge(Comparison.from_json(future.result()))
            return total
        except Error as error:
            if error.line is None:
                here(error)
            raise
        finally:
            self.is_stopped = True
            for future in futures:
                future.cancel()

    def __call__(self, start: int, end: int) -> str:
        def follow(task: str, done: int, total: int) -> None:
            if self.is_stopped:
                raise Stopped

        options = self.options | {"part": (start, end)}
        try:
            return call(self.request, self.subject, options, follow).ask("json")
        except Error as error:
            # A worker's own line says nothing. `run` puts that of the study in its place.
            error.line = None if error.line == call("line") else error.line
            raise


def study(
    model: Model,
    variants: Mapping[str, AnyControls] | None = None,
    *,
    replicates: int | range = 100_000,
    seed: int = 0,
    params: Mapping[str, ArrayLike] | None = None,
    reference: Mapping[str, ArrayLike] | None = None,
    sampled: bool = False,
    node_limit: int | None = None,
    executor: Executor | None = None,
    tasks: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Runs one model under several estimators, on the same noise, and compares them.

    Args:
        model: A function of a tape.
        variants: By label, what to change: estimators by site, one estimator for all, or a `Controls`.
        replicates: How many, or which. Studies of disjoint ranges `merge`.
        seed: Of the noise.
        params: Values in place of those that the model gives to `param`.
        reference: The true gradient, in place of finite differences.
        sampled: Takes every figure from the replicates, even where it could be had exactly.
        node_limit: Stops a replicate that records more nodes: 2 million by default.
        executor: Any `concurrent.futures.Executor`, to which ranges of replicates go as tasks. The result
            is the same up to rounding. One of processes must be able to pickle the model.
        tasks: How many: by default 64, unless they would have under 256 replicates each.
        progress: Called now and then with the task, the work done and its total.
    """
    subject = Study(
        model, {} if variants is None else variants, params=params or {}, reference=reference or {}
    )
    options = dict(range=span(replicates), seed=seed, sampled=sampled, node_limit=node_limit)
    return Job("study", subject, options).run(executor, tasks, progress)


def sweep(
    name: str,
    values: Iterable[float],
    study: Callable[[Any], Study],
    *,
    replicates: int | range = 100_000,
    seed: int = 0,
    sampled: bool = False,
    node_limit: int | None = None,
    executor: Executor | None = None,
    tasks: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Runs the `Study` that `study` gives for each of the `values` of something called `name`.

    That may be a parameter, a temperature, a count of draws or the model itself. The keywords are as for
    the function `study`.
    """
    points = list(values)
    subject = name, points, [expect(study(x), Study) for x in points]
    options = dict(range=span(replicates), seed=seed, sampled=sampled, node_limit=node_limit)
    return Job("sweep", subject, options).run(executor, tasks, progress)


class Advice(Shown):
    """The estimators to use for a model, and what they gain. It prints as the code to paste.

    Attributes:
        choices: The estimator for each site that it changes.
        controls: The same, for `Tape.set_controls`.
        gain: The variance times time as written, over that with the advice.
        is_within_noise: Whether the model as written may be just as good.
        table: Each estimator that was accepted, with its figures.
    """

    def __init__(self, record: dict[str, Any]) -> None:
        self.choices = {site: estimator_of(code) for site, code in record["choices"].items()}
        self.controls = Controls(self.choices)
        self.gain = None if record["gain"] is None else Measurement(*record["gain"])
        self.is_within_noise: bool = record["is_within_noise"]
        self.table = Table(record["table"])
        pairs = ", ".join(f"{site!r}: sg.{estimator!r}" for site, estimator in self.choices.items())
        paste = f"t.set_controls({{{pairs}}})\n"
        self._text = re.sub(
            r"(?s)t\.set_controls\(Controls.*?\);\n", lambda _: paste, record["text"], count=1
        )

    def _table(self) -> Table:
        return self.table


def estimator_of(code: str) -> BuiltIn:
    """The estimator that the advisor spells in Rust, such as `LeaveOneOut::new(4)`."""
    import ast

    tree: Any = ast.parse(in_python(code) + "()" * ("(" not in code), mode="eval").body
    keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in tree.keywords}
    return getattr(_estimators, tree.func.id)(*map(ast.literal_eval, tree.args), **keywords)


def advise(
    model: Model,
    *,
    seconds: float = 10.0,
    params: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Advice:
    """Finds, in so many `seconds`, the unbiased estimators that give the least variance times time."""
    options = dict(seconds=seconds, params=params, seed=seed)
    return Advice(call("advise", Tape._runner(model), options, follower(progress)))


def diagram(subject: Tape | Model) -> Diagram:
    """Draws a tape, or replicate 0 of a model, with the routes of its gradient. It seals the tape."""
    if not isinstance(subject, Tape):
        run, subject = Tape._runner(subject), Tape()
        run(subject._native, False)
    return Diagram(**{form: in_python(text) for form, text in subject._native.ask("diagram").items()})
