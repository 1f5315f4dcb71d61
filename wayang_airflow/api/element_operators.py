"""DataQuanta's operators over any elements: Apache Wayang's, in snake_case."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypeVar, get_args, overload

from wayang_airflow.api import arguments
from wayang_airflow.api.arguments import Load, Selectivity, function, hints, key, whole_number
from wayang_airflow.api.quanta_base import QuantaBase, T
from wayang_airflow.api.windows import filtered
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.expressions.columns.column import Column
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.custom import CustomOperator
from wayang_airflow.plan.functions import ExtendedFunction, Udf

if TYPE_CHECKING:
    from wayang_airflow.api.data_quanta import DataQuanta
    from wayang_airflow.types.record import PageRank, Tuple2

U = TypeVar("U")
KeyOf: TypeAlias = Callable[[U], Any] | ExtendedFunction | str | Column | Sequence[str | Column]
Reducer: TypeAlias = Callable[[U, U], U] | ExtendedFunction
SampleMethod = Literal["any", "random", "reservoir", "shuffle_partition_first", "bernoulli"]


@explains_misuse
class ElementOperators(QuantaBase[T]):
    """In the examples, `numbers` holds 1, 2 and 3. A key is a function, or column names or expressions."""

    @overload
    def map(self, udf: Callable[[T], U], udf_load: Load = None) -> DataQuanta[U]: ...
    @overload
    def map(self, udf: ExtendedFunction, udf_load: Load = None) -> DataQuanta[Any]: ...
    def map(self, udf: Any, udf_load: Load = None) -> DataQuanta[Any]:
        """What `udf` returns for each element.

        >>> numbers.map(lambda n: n * 10).collect()
        [10, 20, 30]
        """
        return self._next(ops.Map(self._op, function(udf, "map"), hints=hints(udf_load=udf_load)))

    @overload
    def flat_map(
        self, udf: Callable[[T], Iterable[U]], selectivity: Selectivity = None, udf_load: Load = None
    ) -> DataQuanta[U]: ...
    @overload
    def flat_map(
        self, udf: ExtendedFunction, selectivity: Selectivity = None, udf_load: Load = None
    ) -> DataQuanta[Any]: ...
    def flat_map(self, udf: Any, selectivity: Selectivity = None, udf_load: Load = None) -> DataQuanta[Any]:
        """The items of the iterable that `udf` returns for each element.

        >>> numbers.flat_map(range).collect()
        [0, 0, 1, 0, 1, 2]
        """
        said = hints(udf_load=udf_load, selectivity=selectivity)
        return self._next(ops.FlatMap(self._op, function(udf, "flat_map"), hints=said))

    @overload
    def map_partitions(
        self,
        udf: Callable[[Iterator[T]], Iterable[U]],
        selectivity: Selectivity = None,
        udf_load: Load = None,
    ) -> DataQuanta[U]: ...
    @overload
    def map_partitions(
        self, udf: ExtendedFunction, selectivity: Selectivity = None, udf_load: Load = None
    ) -> DataQuanta[Any]: ...
    def map_partitions(
        self, udf: Any, selectivity: Selectivity = None, udf_load: Load = None
    ) -> DataQuanta[Any]:
        """Call `udf` with an iterator over each partition. How elements are partitioned is not promised.

        >>> numbers.map_partitions(lambda part: [sum(part)]).reduce(lambda a, b: a + b).collect()
        [6]
        """
        said = hints(udf_load=udf_load, selectivity=selectivity)
        return self._next(ops.MapPartitions(self._op, function(udf, "map_partitions"), hints=said))

    def filter(
        self,
        udf: Callable[[T], object] | ExtendedFunction | Column,
        sql_udf: str | None = None,
        selectivity: Selectivity = None,
        udf_load: Load = None,
    ) -> Self:
        """The elements for which a function or column expression is true.

        Inside a database, `sql_udf` stands in for it.

        >>> numbers.filter(lambda n: n % 2).collect()
        [1, 3]
        """
        if sql_udf is not None and not isinstance(sql_udf, str):
            raise arguments.refuse(
                "filter", "takes one condition. Join several with &, or call filter again."
            )
        said = hints(udf_load=udf_load, selectivity=selectivity)
        return self._then(
            filtered(ops.Filter(self._op, arguments.condition(udf, "filter"), sql_udf, hints=said))
        )

    def reduce_by_key(self, key_udf: KeyOf[T], udf: Reducer[T], udf_load: Load = None) -> Self:
        """One element for each key. `udf` must be associative and commutative.

        >>> sorted(numbers.reduce_by_key(lambda n: n % 2, lambda a, b: a + b).collect())
        [2, 4]
        """
        by, combine = key(key_udf, "reduce_by_key"), function(udf, "reduce_by_key")
        return self._then(ops.Reduce(self._op, by, combine, hints=hints(udf_load=udf_load)))

    def reduce(self, udf: Reducer[T], udf_load: Load = None) -> Self:
        """One element in all, or none for empty input. `udf` must be associative and commutative.

        >>> numbers.reduce(max).collect()
        [3]
        """
        return self._then(
            ops.Reduce(self._op, None, function(udf, "reduce"), hints=hints("reduce", udf_load))
        )

    def group_by_key(self, key_udf: KeyOf[T], udf_load: Load = None) -> DataQuanta[list[T]]:
        """One list for each key, without the key.

        >>> sorted(map(sorted, numbers.group_by_key(lambda n: n % 2).collect()))
        [[1, 3], [2]]
        """
        return self._next(ops.Group(self._op, key(key_udf, "group_by_key"), hints=hints(udf_load=udf_load)))

    def group(self) -> DataQuanta[list[T]]:
        """One list of all elements, even when there are none.

        >>> numbers.group().map(sorted).collect()
        [[1, 2, 3]]
        """
        return self._next(ops.Group(self._op, None, hints=hints("group")))

    def count(self) -> DataQuanta[int]:
        """A dataset that holds one integer.

        >>> numbers.count().collect()
        [3]
        """
        return self._next(ops.Count(self._op, hints=hints()))

    def sort(self, key_udf: KeyOf[T], descending: bool = False, udf_load: Load = None) -> Self:
        """Order the elements. The order lasts through `map`, `filter`, projections and `limit`.

        >>> numbers.sort(lambda n: n, descending=True).collect()
        [3, 2, 1]
        """
        if descending not in (True, False):
            raise arguments.refuse("sort", 'takes several keys as one list: sort(["a", col("b").desc()]).')
        by = arguments.sort_key(key_udf, descending)
        return self._then(
            ops.Sort(self._op, by, descending and isinstance(by, Udf), hints=hints(udf_load=udf_load))
        )

    def limit(self, n: int) -> Self:
        """At most `n` elements: after `sort` the first, otherwise any.

        >>> numbers.sort(lambda n: -n).limit(1).collect()
        [3]
        """
        return self._then(ops.Limit(self._op, whole_number(n, "limit", "n"), hints=hints()))

    def distinct(self) -> Self:
        """Each element once. They need not be hashable.

        >>> numbers.map(lambda n: [n // 4]).distinct().collect()
        [[0]]
        """
        return self._then(ops.Distinct(self._op, hints=hints()))

    def union(self, that: QuantaBase[U]) -> DataQuanta[T | U]:
        """The elements of both, repeats included. Records match by field name.

        >>> numbers.union(numbers).count().collect()
        [6]
        """
        return self._next(ops.Union(self._op, self._other(that, "union"), hints=hints()))

    def intersect(self, that: QuantaBase) -> Self:
        """Each element that both hold, once.

        >>> numbers.intersect(plan.load_collection([3, 3, 4])).collect()
        [3]
        """
        return self._then(ops.Intersect(self._op, self._other(that, "intersect"), hints=hints()))

    def join(
        self, this_key_udf: KeyOf[T], that: QuantaBase[U], that_key_udf: KeyOf[U], udf_load: Load = None
    ) -> DataQuanta[Tuple2]:
        """A Tuple2 for each pair with equal keys.

        >>> numbers.join(lambda n: n, plan.load_collection(["ab"]), len).collect()
        [Tuple2(field0=2, field1='ab')]
        """
        keys = arguments.key_pair(this_key_udf, that_key_udf, "join")
        return self._next(
            ops.Join(self._op, self._other(that, "join"), *keys, hints=hints(udf_load=udf_load))
        )

    def co_group(
        self, this_key_udf: KeyOf[T], that: QuantaBase[U], that_key_udf: KeyOf[U], udf_load: Load = None
    ) -> DataQuanta[Tuple2]:
        """A Tuple2 of two lists for every key on either side.

        >>> sorted(numbers.limit(1).co_group(abs, plan.load_collection([-1, 5]), abs).collect())
        [Tuple2(field0=[], field1=[5]), Tuple2(field0=[1], field1=[-1])]
        """
        keys, other = (
            arguments.key_pair(this_key_udf, that_key_udf, "co_group"),
            self._other(that, "co_group"),
        )
        return self._next(ops.CoGroup(self._op, other, *keys, hints=hints(udf_load=udf_load)))

    def cartesian(self, that: QuantaBase) -> DataQuanta[Tuple2]:
        """A Tuple2 for every pair.

        >>> numbers.cartesian(numbers).count().collect()
        [9]
        """
        return self._next(ops.Cartesian(self._op, self._other(that, "cartesian"), hints=hints()))

    def sample(
        self,
        sample_size: int,
        dataset_size: int | None = None,
        seed: int | None = None,
        sample_method: SampleMethod = "any",
    ) -> Self:
        """Exactly `sample_size` elements, or all, without replacement; with "bernoulli", about that many.

        A seed repeats the sample on the same platform and input.

        >>> numbers.sample(2, seed=7).count().collect()
        [2]
        """
        size = whole_number(sample_size, "sample", "sample_size")
        total = None if dataset_size is None else whole_number(dataset_size, "sample", "dataset_size") or None
        seed = None if seed is None else whole_number(seed, "sample", "seed", -(2**63))
        method = arguments.one_of(sample_method, get_args(SampleMethod), "sample", "sample_method")
        return self._then(ops.Sample(self._op, size, total, seed, method, hints=hints()))

    def zip_with_id(self) -> DataQuanta[Tuple2]:
        """`Tuple2(id, element)`. Ids are unique and increasing, perhaps with gaps.

        >>> [element for _, element in numbers.sort(abs).zip_with_id().collect()]
        [1, 2, 3]
        """
        return self._next(ops.ZipWithId(self._op, hints=hints()))

    def repeat(self, n: int, body_builder: Callable[[DataQuanta], DataQuanta]) -> DataQuanta[Any]:
        """Run the body exactly `n` times, each on the last result. What it reads from outside is read once.

        >>> numbers.repeat(3, lambda data: data.map(lambda n: n * 2)).collect()
        [8, 16, 24]
        """
        rounds, head = whole_number(n, "repeat", "n"), ops.LoopHead(self._op, hints=hints())
        body = self._other(body_builder(self._next(head)), "The body of repeat")
        return self._next(ops.Loop((head, body), rounds, hints=head.hints) if rounds else self._op)

    def do_while(
        self,
        udf: Any,
        body_builder: Callable[[DataQuanta], tuple[DataQuanta, DataQuanta]],
        num_expected_iterations: int = 20,
        udf_load: Load = None,
    ) -> DataQuanta[Any]:
        """Run the body, which returns `(next, convergence)`, until `udf(convergence elements)` is true.

        >>> def double(data):
        ...     doubled = data.map(lambda n: n * 2)
        ...     return doubled, doubled.reduce(max)
        >>> numbers.do_while(lambda largest: largest[0] > 10, double).collect()
        [4, 8, 12]
        """
        is_done = arguments.plain_function(udf, "do_while").function
        rounds = whole_number(num_expected_iterations, "do_while", "num_expected_iterations", 1)
        head = ops.LoopHead(self._op, hints=hints())
        result = body_builder(self._next(head))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise arguments.refuse(
                "The body of do_while", "must return a pair: (next data, convergence data)."
            )
        results = [self._other(part, "The body of do_while") for part in result]
        return self._next(ops.Loop((head, *results), rounds, is_done, hints=hints("do_while", udf_load)))

    def page_rank(
        self, num_iterations: int = 20, damping_factor: float = 0.85, graph_density: Selectivity = None
    ) -> DataQuanta[PageRank]:
        """`PageRank(node_id, rank)` for every vertex of these Edges or pairs.

        >>> sorted(plan.load_collection([("a", "b"), ("b", "a")]).page_rank().collect())
        [PageRank(node_id='a', rank=0.5), PageRank(node_id='b', rank=0.5)]
        """
        rounds = whole_number(num_iterations, "page_rank", "num_iterations")
        if not (isinstance(damping_factor, int | float) and 0 <= damping_factor <= 1):
            raise arguments.refuse(
                "page_rank", f"needs a damping_factor from 0 to 1, not {damping_factor!r}."
            )
        density = arguments.share(graph_density, "graph_density")
        return self._next(ops.RankPages(self._op, rounds, float(damping_factor), density, hints=hints()))

    def apply(self, custom_operator: CustomOperator, *others: QuantaBase) -> DataQuanta[Any]:
        """Run a CustomOperator on this data, and on `others` if it has more input channels."""
        for attribute in ("platform", "input_channels", "output_channel", "evaluate"):
            if not hasattr(custom_operator, attribute):
                raise arguments.refuse("apply", f"takes a CustomOperator, and this one has no `{attribute}`.")
        sources = (self._op, *(self._other(other, "apply") for other in others))
        channels = custom_operator.input_channels
        if isinstance(channels, str) or len(channels) != len(sources):
            raise arguments.refuse(
                "apply", f"needs input_channels to list {len(sources)} channel(s), one an input."
            )
        return self._next(
            ops.Custom(sources, custom_operator, hints=hints(name=type(custom_operator).__name__))
        )
