"""Column expressions as users write them. DAG files import this module, so it imports no engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

from wayang_airflow.core.errors import PlanError, explains_misuse, suggest
from wayang_airflow.expressions.nodes import LONGEST_CHOICES, Call, Choices, Col, Expr, Lit, describe

if TYPE_CHECKING:
    from wayang_airflow.expressions.columns.lists import ListMethods
    from wayang_airflow.expressions.columns.structs import StructMethods
    from wayang_airflow.expressions.columns.text import TextMethods
    from wayang_airflow.expressions.columns.time import TimeMethods

Keys: TypeAlias = "Column | str | Sequence[Column | str]"
Interpolation = Literal["nearest", "lower", "higher", "midpoint", "linear"]

_BOUNDS = {"both": ("ge", "le"), "left": ("ge", "lt"), "right": ("gt", "le"), "none": ("gt", "lt")}


def to_expr(value: Any) -> Expr:
    """The expression of a Column. Any other value, text too, is a literal."""
    if isinstance(value, Column):
        return value.expr
    if isinstance(value, When):
        raise PlanError("when(...) has no value yet. Add .then(value).")
    return value if isinstance(value, Expr) else Lit(value)


def call(function: str, *args: Any) -> Column:
    if any(isinstance(arg, Column) and arg.descending for arg in args):
        raise PlanError(
            f"The order of .desc() would be lost in {function}. Put it last: col(...).abs().desc()."
        )
    return Column(Call(function, tuple(to_expr(arg) for arg in args)))


def _operator(function: str) -> Callable[[Column, Any], Column]:
    return lambda self, other: call(function, self, other)


def _reflected(function: str) -> Callable[[Column, Any], Column]:
    return lambda self, other: call(function, other, self)


@explains_misuse
class Column:
    """A value for each row, or an aggregate. Make one with `col`, `lit`, `when`, `coalesce` or `count`.

    >>> (col("price") * 2 > 10) & col("name").str.starts_with("A")
    (((col("price") * 2) > 10) & starts_with(col("name"), 'A'))
    """

    def __init__(self, expr: Expr, descending: bool | None = None) -> None:
        self.expr = expr
        self.descending = descending

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _operator("mod"), _reflected("mod")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __and__, __rand__ = _operator("and"), _reflected("and")
    __or__, __ror__ = _operator("or"), _reflected("or")
    __xor__, __rxor__ = _operator("xor"), _reflected("xor")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__
    # Makes NumPy's scalars leave `np.int64(2) * column` to us.
    __array_ufunc__ = None

    #: For the groups of methods, such as `.str`, which this module imports.
    _call = staticmethod(call)

    def __neg__(self) -> Column:
        return call("neg", self)

    def __invert__(self) -> Column:
        return call("not", self)

    def __abs__(self) -> Column:
        return self.abs()

    def __round__(self, decimals: int = 0) -> Column:
        return self.round(decimals)

    def __bool__(self) -> NoReturn:
        raise PlanError(
            f"{self!r} is a column expression, so it is neither true nor false. Use & | ~ in place of "
            "and, or, not, with each comparison in brackets; .is_in([...]) in place of in; "
            "and .between(a, b) in place of a < x < b."
        )

    def __repr__(self) -> str:
        return describe(self.expr)

    def alias(self, name: str) -> Column:
        """Name the result in `select` or `group_by`: `(col("a") + 1).alias("b")`."""
        return Column(Call("alias", (self.expr, Lit(_name(name, "alias")))), self.descending)

    def desc(self) -> Column:
        """Sort from the greatest down, with NULL still last: `sort(col("a").desc())`."""
        return Column(self.expr, descending=True)

    def asc(self) -> Column:
        """Sort from the least up, as by default: `sort(col("a").asc())`."""
        return Column(self.expr, descending=False)

    def is_null(self) -> Column:
        """True for NULL, and false for NaN: `col("a").is_null()`."""
        return call("is_null", self)

    def is_not_null(self) -> Column:
        """The opposite of `is_null`: `col("a").is_not_null()`."""
        return ~self.is_null()

    def is_nan(self) -> Column:
        """True for NaN, and NULL for NULL: `col("a").is_nan()`."""
        return call("is_nan", self)

    def is_not_nan(self) -> Column:
        """The opposite of `is_nan`: `col("a").is_not_nan()`."""
        return ~self.is_nan()

    def is_finite(self) -> Column:
        """False for NaN and the infinities: `col("a").is_finite()`."""
        return call("is_finite", self)

    def fill_null(self, value: Any) -> Column:
        """`value` in place of NULL: `col("a").fill_null(0)`."""
        return call("coalesce", self, value)

    def fill_nan(self, value: Any) -> Column:
        """`value` in place of NaN: `col("a").fill_nan(None)`."""
        return call("case", self.is_nan(), value, self)

    def eq_missing(self, other: Any) -> Column:
        """Like `==`, but NULL equals NULL and the result is never NULL: `col("a").eq_missing(col("b"))`."""
        return call("same", self, other)

    def ne_missing(self, other: Any) -> Column:
        """The opposite of `eq_missing`: `col("a").ne_missing(6)`."""
        return ~self.eq_missing(other)

    def is_in(self, *choices: Any) -> Column:
        """SQL's IN: `col("carrier").is_in(["UA", "AA"])`."""
        values = _spread(choices)
        is_many = len(values) > LONGEST_CHOICES and not any(
            issubclass(cls, Column | When | Expr) for cls in set(map(type, values))
        )
        return call("is_in", self, Choices(values)) if is_many else call("is_in", self, *values)

    def between(
        self, lower: Any, upper: Any, closed: Literal["both", "left", "right", "none"] = "both"
    ) -> Column:
        """`closed` is "both", "left", "right" or "none": `col("a").between(1, 5)`."""
        if closed not in _BOUNDS:
            raise PlanError(f"between cannot be closed={closed!r}. {suggest(str(closed), _BOUNDS)}")
        above, below = _BOUNDS[closed]
        return call(above, self, lower) & call(below, self, upper)

    is_between = between

    def cast(self, dtype: Any, strict: bool = True) -> Column:
        """To a Python type, an Arrow type or its name: `col("a").cast(int)`.

        A value that does not fit is an error, or NULL with `strict=False`.
        """
        return call("cast" if strict else "try_cast", self, Lit(dtype))

    def round(self, decimals: int = 0) -> Column:
        """Halves go away from zero: `col("a").round(2)`."""
        return call("round", self, decimals)

    def abs(self) -> Column:
        """The absolute value: `col("a").abs()`."""
        return call("abs", self)

    def floor(self) -> Column:
        """Round down: `col("a").floor()`."""
        return call("floor", self)

    def ceil(self) -> Column:
        """Round up: `col("a").ceil()`."""
        return call("ceil", self)

    def clip(self, lower_bound: Any = None, upper_bound: Any = None) -> Column:
        """Hold values within the bounds: `col("a").clip(0, 100)`."""
        return call("clip", self, lower_bound, upper_bound)

    def pow(self, exponent: Any) -> Column:
        """A double, like `**`: `col("a").pow(2)`."""
        return self**exponent

    def sqrt(self) -> Column:
        """The square root; an error below zero: `col("a").sqrt()`."""
        return call("sqrt", self)

    def exp(self) -> Column:
        """e to this power: `col("a").exp()`."""
        return call("exp", self)

    def log(self, base: float | None = None) -> Column:
        """The logarithm, natural by default; an error at or below zero: `col("a").log(2)`."""
        return call("ln", self) if base is None else call("ln", self) / call("ln", base)

    def log10(self) -> Column:
        """The logarithm to base 10: `col("a").log10()`."""
        return call("log10", self)

    def log2(self) -> Column:
        """The logarithm to base 2: `col("a").log2()`."""
        return call("log2", self)

    def sin(self) -> Column:
        """The sine of radians: `col("a").sin()`."""
        return call("sin", self)

    def cos(self) -> Column:
        """The cosine of radians: `col("a").cos()`."""
        return call("cos", self)

    def sign(self) -> Column:
        """-1, 0 or 1; for a float, as a double, and NaN for NaN: `col("a").sign()`."""
        return call("signum", self)

    def sum(self) -> Column:
        """Exact for integers and decimals; NULL when there is no value: `agg(n=col("a").sum())`."""
        return call("sum", self)

    def min(self) -> Column:
        """The least value: `agg(n=col("a").min())`."""
        return call("min", self)

    def max(self) -> Column:
        """The greatest value: `agg(n=col("a").max())`."""
        return call("max", self)

    def mean(self) -> Column:
        """The average, as a double: `agg(n=col("a").mean())`."""
        return call("mean", self)

    def median(self) -> Column:
        """The middle value, or the mean of the middle two, as a double: `agg(n=col("a").median())`."""
        return call("median", self)

    def var(self) -> Column:
        """The sample variance; NULL for fewer than two values: `agg(n=col("a").var())`."""
        return call("var", self)

    def std(self) -> Column:
        """The sample standard deviation: `agg(n=col("a").std())`."""
        return self.var().sqrt()

    def count(self) -> Column:
        """How many values are not NULL: `agg(n=col("a").count())`."""
        return call("count", self)

    def null_count(self) -> Column:
        """How many values are NULL: `agg(n=col("a").null_count())`."""
        return count() - self.count()

    def n_unique(self) -> Column:
        """How many different values there are, not counting NULL: `agg(n=col("a").n_unique())`."""
        return call("n_unique", self)

    def any(self) -> Column:
        """Whether some value is true; NULL when there is none: `agg(late=(col("delay") > 15).any())`."""
        return call("any", self)

    def all(self) -> Column:
        """Whether every value is true; NULL when there is none: `agg(ok=(col("a") > 0).all())`."""
        return call("all", self)

    def quantile(self, quantile: float, interpolation: Interpolation = "nearest") -> Column:
        """The value that this share lies below, as a double: `agg(p95=col("a").quantile(0.95))`."""
        return call("quantile", self, quantile, interpolation)

    def min_by(self, by: Column | str) -> Column:
        """The value in the row with the least `by`: `agg(first=col("price").min_by("time"))`."""
        return call("min_by", self, column_or_name(by))

    def max_by(self, by: Column | str) -> Column:
        """The value in the row with the greatest `by`: `agg(latest=col("price").max_by("time"))`."""
        return call("max_by", self, column_or_name(by))

    def implode(self, *, order_by: Keys | None = None) -> Column:
        """All values, NULLs too, as a list; by default sorted: `agg(path=col("a").implode(order_by="t"))`."""
        return call("implode", self, *_order(order_by, "implode"))

    def over(self, *partition_by: Keys, order_by: Keys | None = None, descending: bool = False) -> Column:
        """Compute the aggregates and window functions in it over the rows with the same keys.

        `descending` is for the keys of the order that have no direction of their own.

        >>> share = col("amount") / col("amount").sum().over("city")
        >>> balance = col("amount").cum_sum().over("account", order_by="day")
        """
        keys = [key for given in partition_by for key in _keys(given, "over")]
        return call("over", self, len(keys), *keys, *_order(order_by, "over", descending))

    def shift(self, n: int = 1, *, fill_value: Any = None) -> Column:
        """The value `n` rows earlier, or later if negative: `col("a").shift().over(order_by="t")`."""
        return call("shift", self, n, fill_value)

    def diff(self, n: int = 1) -> Column:
        """The change since `n` rows earlier: `col("a").diff().over(order_by="t")`."""
        return self - self.shift(n)

    def cum_sum(self) -> Column:
        """The running total; NULL where the value is: `col("a").cum_sum().over(order_by="t")`."""
        return when(self.is_not_null()).then(call("cum_sum", self)).otherwise(None)

    def cum_min(self) -> Column:
        """The least so far; NULL where the value is: `col("a").cum_min().over(order_by="t")`."""
        return when(self.is_not_null()).then(call("cum_min", self)).otherwise(None)

    def cum_max(self) -> Column:
        """The greatest so far; NULL where the value is: `col("a").cum_max().over(order_by="t")`."""
        return when(self.is_not_null()).then(call("cum_max", self)).otherwise(None)

    def cum_count(self) -> Column:
        """How many values so far are not NULL: `col("a").cum_count().over(order_by="t")`."""
        return call("cum_count", self)

    def forward_fill(self, limit: int | None = None) -> Column:
        """For NULL, the last value up to `limit` rows back: `col("a").forward_fill().over(order_by="t")`."""
        return call("forward_fill", self, limit)

    def rolling_sum(self, window_size: int, *, min_samples: int | None = None) -> Column:
        """Of the last `window_size` rows: `col("a").rolling_sum(7).over(order_by="t")`.

        It is NULL unless `min_samples` of them have a value; by default, all.
        """
        return call("rolling_sum", self, window_size, min_samples)

    def rolling_mean(self, window_size: int, *, min_samples: int | None = None) -> Column:
        """Like `rolling_sum`, for the average: `col("a").rolling_mean(7).over(order_by="t")`."""
        return call("rolling_mean", self, window_size, min_samples)

    def rolling_min(self, window_size: int, *, min_samples: int | None = None) -> Column:
        """Like `rolling_sum`, for the least value: `col("a").rolling_min(7).over(order_by="t")`."""
        return call("rolling_min", self, window_size, min_samples)

    def rolling_max(self, window_size: int, *, min_samples: int | None = None) -> Column:
        """Like `rolling_sum`, for the greatest value: `col("a").rolling_max(7).over(order_by="t")`."""
        return call("rolling_max", self, window_size, min_samples)

    def first(self) -> Column:
        """The value in the window's first row, even if NULL: `col("a").first().over("k", order_by="t")`."""
        return call("first_value", self)

    def last(self) -> Column:
        """The value in the window's last row, even if NULL: `col("a").last().over("k", order_by="t")`."""
        return call("last_value", self)

    @property
    def dt(self) -> TimeMethods:
        """Methods for dates, timestamps and durations: `col("day").dt.year()`."""
        from wayang_airflow.expressions.columns.time import TimeMethods

        return TimeMethods(self)

    @property
    def struct(self) -> StructMethods:
        """Methods for structs, such as JSON's objects: `col("customer").struct.field("id")`."""
        from wayang_airflow.expressions.columns.structs import StructMethods

        return StructMethods(self)

    # Last, since from here on these names hide the built-in types.
    @property
    def list(self) -> ListMethods:
        """Methods for lists: `col("path").str.split("/").list.last()`."""
        from wayang_airflow.expressions.columns.lists import ListMethods

        return ListMethods(self)

    @property
    def str(self) -> TextMethods:
        """Methods for text: `col("name").str.to_lowercase()`."""
        from wayang_airflow.expressions.columns.text import TextMethods

        return TextMethods(self)


@explains_misuse
class When:
    """A condition that waits for its `then`."""

    def __init__(self, branches: tuple[Expr, ...]) -> None:
        self._branches = branches

    def then(self, value: Any) -> Then:
        """The value where the condition is the first to hold. Text is a literal, not a column's name."""
        return Then((*self._branches, to_expr(value)))


@explains_misuse
class Then(Column):
    """Branches so far. With no `otherwise`, the other rows are NULL."""

    def __init__(self, branches: tuple[Expr, ...]) -> None:
        super().__init__(Call("case", (*branches, Lit(None))))
        self._branches = branches

    def when(self, condition: Any) -> When:
        """One more branch: `when(a).then(1).when(b).then(2)`."""
        return When((*self._branches, to_expr(condition)))

    def otherwise(self, value: Any) -> Column:
        """The value where no condition holds: `when(a).then(1).otherwise(0)`."""
        rest = to_expr(value)
        return call("case", *self._branches, *(rest.args if rest.function == "case" else (rest,)))


@explains_misuse
def col(name: str) -> Column:
    """The column with exactly this name.

    >>> col("dep_delay") > 15
    (col("dep_delay") > 15)
    """
    return Column(Col(_name(name, "col")))


@explains_misuse
def lit(value: Any, dtype: Any = None) -> Column:
    """The same value in every row.

    >>> lit("2013-01-01")
    '2013-01-01'
    """
    literal = Column(to_expr(value))
    return literal if dtype is None else literal.cast(dtype)


@explains_misuse
def when(condition: Any) -> When:
    """Choose a value by conditions. A branch is computed only for the rows that take it.

    >>> ratio = when(col("b") != 0).then(col("a") / col("b")).otherwise(0)
    """
    return When((to_expr(condition),))


@explains_misuse
def coalesce(*values: Any) -> Column:
    """The first value that is not NULL. Plain text is a literal.

    >>> coalesce(col("nickname"), col("name"), "unknown")
    coalesce(col("nickname"), col("name"), 'unknown')
    """
    if not (choices := _spread(values)):
        raise PlanError('coalesce needs at least one value, as in coalesce(col("a"), 0).')
    return call("coalesce", *choices)


@explains_misuse
def count(column: Column | str | None = None) -> Column:
    """The number of rows; given a column, of its values that are not NULL.

    >>> flights = count()
    """
    if column is None or (isinstance(column, str) and column == "*"):
        return call("count_rows")
    return call("count", column_or_name(column))


def column_or_name(value: Any) -> Any:
    return col(value) if isinstance(value, str) else value


def _keys(given: Any, method: str) -> list[Column]:
    keys = [column_or_name(key) for key in (given if isinstance(given, list | tuple) else [given])]
    for key in keys:
        if not isinstance(key, Column):
            raise PlanError(f"{method} takes column names and expressions, not {type(key).__name__}.")
    return keys


def _order(order_by: Any, method: str, descending: bool = False) -> list[Any]:
    """Each key, followed by whether it descends."""
    if not isinstance(descending, bool):
        raise PlanError(f'{method} takes descending=True or False. For one key, write col("a").desc().')
    keys = [] if order_by is None else _keys(order_by, method)
    return [part for k in keys for part in (k.expr, descending if k.descending is None else k.descending)]


def _name(name: Any, method: str) -> str:
    if not isinstance(name, str):
        raise PlanError(f"{method} takes a column's name, not {name!r}.")
    return name


def _spread(values: tuple[Any, ...]) -> list[Any]:
    """Several arguments, or one collection of them."""
    if len(values) == 1 and isinstance(values[0], Iterable) and not isinstance(values[0], str | bytes):
        return list(values[0])
    return list(values)
