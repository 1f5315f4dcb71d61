"""One plan run in several contexts at once."""

from __future__ import annotations

import contextvars
import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import reduce
from typing import TYPE_CHECKING, Any

from wayang_airflow.api import arguments
from wayang_airflow.api.context import WayangContext, session_of
from wayang_airflow.api.data_quanta import DataQuanta
from wayang_airflow.api.file_io import ObjectFileSink, TextFileSink
from wayang_airflow.api.laziness import Lazy
from wayang_airflow.api.plan_builder import PlanBuilder
from wayang_airflow.core.errors import CancelledError, explains_misuse
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.sinks import Sink
from wayang_airflow.plan.sources import OpenSource, Source

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.execution.explain.explanation import Explanation


@explains_misuse
class MultiContext(WayangContext):
    """A context with a sink of its own, for a MultiContextPlanBuilder."""

    _sink: Sink | None = None
    _object_file: Any = None

    def with_text_file_sink(self, url: Any) -> MultiContext:
        self._sink, self._object_file = TextFileSink(url), None
        return self

    def with_object_file_sink(self, url: Any) -> MultiContext:
        self._sink, self._object_file = ObjectFileSink(url), url
        return self


@explains_misuse
class _Reading:
    """Gives one context its source. The calls chain, once for each context."""

    _builders: Mapping[MultiContext, PlanBuilder]
    _data: Mapping[MultiContext, DataQuanta]

    def read_text_file(self, ctx: MultiContext, url: Any) -> MultiContextDataQuanta:
        return self._with_source(ctx, "read_text_file", url)

    def read_object_file(self, ctx: MultiContext, url: Any) -> MultiContextDataQuanta:
        return self._with_source(ctx, "read_object_file", url)

    def load_collection(self, ctx: MultiContext, iterable: Iterable[Any]) -> MultiContextDataQuanta:
        return self._with_source(ctx, "load_collection", iterable)

    @property
    def explanations(self) -> list[Explanation]:
        """Those of the jobs so far, context by context."""
        return [explanation for builder in self._builders.values() for explanation in builder.explanations]

    def _with_source(self, ctx: MultiContext, method: str, source: Any) -> MultiContextDataQuanta:
        self._check_is_ours(ctx, method)
        if ctx in self._data:
            raise arguments.refuse(
                method, "gives a context a second source. Use combine_each for two inputs."
            )
        return MultiContextDataQuanta(
            self._builders, {**self._data, ctx: getattr(self._builders[ctx], method)(source)}
        )

    def _check_is_ours(self, ctx: Any, method: str) -> None:
        if not isinstance(ctx, MultiContext) or ctx not in self._builders:
            raise arguments.refuse(method, "takes first one of the contexts that the builder was made with.")


@explains_misuse
class MultiContextPlanBuilder(_Reading):
    """Builds the same plan in several contexts.

    >>> a, b = MultiContext(), MultiContext()
    >>> both = MultiContextPlanBuilder([a, b]).load_collection(a, [1]).load_collection(b, [2])
    >>> sorted(both.for_each(lambda data: data.map(str)).merge_union(WayangContext()).collect())
    ['1', '2']
    """

    def __init__(self, contexts: Iterable[MultiContext]) -> None:
        listed = list(contexts)
        if (
            not listed
            or not all(isinstance(c, MultiContext) for c in listed)
            or len(set(listed)) < len(listed)
        ):
            raise arguments.refuse("MultiContextPlanBuilder", "takes a list of different MultiContexts.")
        self._builders = {ctx: PlanBuilder(ctx, f"context {n}") for n, ctx in enumerate(listed, 1)}
        self._data = {}

    def for_each(self, f: Callable[[PlanBuilder], DataQuanta]) -> MultiContextDataQuanta:
        """Start each context's plan with `f(its PlanBuilder)`."""
        return MultiContextDataQuanta(self._builders, {ctx: f(plan) for ctx, plan in self._builders.items()})

    def with_udf_modules_of(self, *objects: Any) -> MultiContextPlanBuilder:
        for builder in self._builders.values():
            builder.with_udf_modules_of(*objects)
        return self


@explains_misuse
class MultiContextDataQuanta(_Reading, Lazy):
    """One DataQuanta for each context."""

    def __init__(
        self, builders: Mapping[MultiContext, PlanBuilder], data: Mapping[MultiContext, DataQuanta]
    ) -> None:
        for quanta in data.values():
            if not isinstance(quanta, DataQuanta):
                raise arguments.refuse(
                    "The function for each context", f"must return a DataQuanta, not {type(quanta).__name__}."
                )
        self._builders, self._data = builders, data

    def for_each(self, f: Callable[[DataQuanta], DataQuanta]) -> MultiContextDataQuanta:
        """Apply `f` to each context's data."""
        return MultiContextDataQuanta(
            self._builders, {ctx: f(data) for ctx, data in self._all("for_each").items()}
        )

    def combine_each(
        self, that: MultiContextDataQuanta, f: Callable[[DataQuanta, DataQuanta], DataQuanta]
    ) -> MultiContextDataQuanta:
        """Apply `f` to each context's data and its data in `that`, as for a join."""
        if not isinstance(that, MultiContextDataQuanta) or that._builders.keys() != self._builders.keys():
            raise arguments.refuse("combine_each", "needs a MultiContextDataQuanta over the same contexts.")
        ours, theirs = self._all("combine_each"), that._all("combine_each")
        return MultiContextDataQuanta(self._builders, {ctx: f(ours[ctx], theirs[ctx]) for ctx in ours})

    def with_target_platforms(self, *platforms: Any) -> MultiContextDataQuanta:
        """Restrict the preceding operator: in every context, or in the one that is given first."""
        data = self._all("with_target_platforms")
        chosen: Iterable[MultiContext] = list(data)
        if platforms and isinstance(platforms[0], WayangContext):
            self._check_is_ours(platforms[0], "with_target_platforms")
            chosen, platforms = platforms[:1], platforms[1:]
        changed = {ctx: data[ctx].with_target_platforms(*platforms) for ctx in chosen}
        return MultiContextDataQuanta(self._builders, {**data, **changed})

    def execute(self, timeout: float | None = None) -> list[dict[str, Any]]:
        """Write each context's data to its sink, in parallel. `timeout` seconds cancel the rest."""
        for number, ctx in enumerate(self._builders, 1):
            if ctx._sink is None:
                remedy = "Call its with_text_file_sink or with_object_file_sink."
                raise arguments.refuse("execute", f"has no sink for context {number}. {remedy}")
        plans = [
            (data, [data._writing(ctx._sink)]) for ctx, data in self._all("execute").items() if ctx._sink
        ]
        return [result for [result] in _run_together(plans, timeout)]

    def merge_union(self, merge_context: WayangContext, timeout: float | None = None) -> DataQuanta:
        """Run every context's job now, and go on with all their elements in `merge_context`.

        They pass through a context's object file where it has one, and otherwise through memory.
        """
        merged, plans = PlanBuilder(merge_context, "merge"), []
        for ctx, data in self._all("merge_union").items():
            roots: list[ops.Operator] = (
                [] if ctx._object_file else [ops.Collect(data._op, hints=arguments.hints())]
            )
            plans.append((data, roots + ([data._writing(ctx._sink)] if ctx._sink else [])))
        parts = [
            merged.read(_ObjectFileOf(ctx)) if ctx._object_file else merged.load_collection(results[0])
            for ctx, results in zip(self._builders, _run_together(plans, timeout))
        ]
        return reduce(DataQuanta.union, parts)

    def _all(self, method: str) -> dict[MultiContext, DataQuanta]:
        for number, ctx in enumerate(self._builders, 1):
            if ctx not in self._data:
                raise arguments.refuse(
                    method, f"has no data for context {number}. Give every context a source first."
                )
        return {ctx: self._data[ctx] for ctx in self._builders}


class _ObjectFileOf(Source):
    """A context's object file, reached with that context's own connections."""

    kind = "read_object_file"

    def __init__(self, owner: MultiContext) -> None:
        self._owner = owner

    def open(self, env: JobEnvironment) -> OpenSource:
        theirs, session = copy.copy(env), session_of(self._owner)
        theirs.connections, theirs.context_resources = session.connections, session.resources
        read = PlanBuilder(self._owner).read_object_file(self._owner._object_file)._op
        assert isinstance(read, ops.Read)
        return read.source.open(theirs)


def _run_together(
    plans: Sequence[tuple[DataQuanta, Sequence[ops.Operator]]], timeout: float | None
) -> list[list[Any]]:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise arguments.refuse("The timeout", f"must be a number of seconds, not {timeout!r}.")
    jobs = [(data._plan, data._plan._job(roots)) for data, roots in plans]
    with ThreadPoolExecutor(len(jobs), thread_name_prefix="wayang-context") as threads:
        futures = [threads.submit(contextvars.copy_context().run, plan._execute, job) for plan, job in jobs]
        reason = "the caller was interrupted"
        try:
            wait(futures, timeout)
            reason = f"it did not finish within the timeout of {timeout} s"
        finally:
            for (_, job), future in zip(jobs, futures):
                if not future.done():
                    job.env.cancellation.cancel(reason)
    # A job's own failure says more than another's timeout.
    errors = [error for future in futures if (error := future.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, CancelledError))
    return [future.result() for future in futures]
