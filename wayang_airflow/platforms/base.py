"""What a platform implements: a description for the optimizer, and an executor for the job."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import PlatformError

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.configuration import Configuration
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.plan.operators import AsRecords, Map, MapFrames, Operator
    from wayang_airflow.plan.sinks import PendingWrite
    from wayang_airflow.types.elements import ElementType

#: The local platform's channels. Other platforms name them in their conversions.
LOCAL_ROWS = "local.rows"
LOCAL_ARROW = "local.arrow"
SQL_QUERY = "sql.query"


@dataclass(frozen=True)
class Work:
    """What a cost formula may depend on."""

    input_rows: tuple[float, ...]
    output_rows: float
    #: Leaves in one element; for an operator, of its widest input or output.
    columns: int
    #: Bytes that a source fetches, or a conversion moves.
    size: float = 0


@dataclass(frozen=True)
class Cost:
    """A linear formula. All but `fixed_ms` is work that the engine's cores share."""

    fixed_ms: float = 0
    ns_per_input_row: float = 0
    ns_per_output_row: float = 0
    #: For each column of each input row; for a source, of each output row.
    ns_per_value: float = 0
    ns_per_byte: float = 0

    def milliseconds(self, work: Work, cores: float) -> float:
        rows = sum(work.input_rows)
        values = (rows if work.input_rows else work.output_rows) * work.columns
        nanoseconds = (
            self.ns_per_input_row * rows
            + self.ns_per_output_row * work.output_rows
            + self.ns_per_value * values
            + self.ns_per_byte * work.size
        )
        return self.fixed_ms + nanoseconds / 1e6 / cores


class Engine(ABC):
    """One way in which a platform runs operators. Its operators take and give data in its `channel`."""

    channel: str
    #: The channel's name once its data is kept for several readers, if it has another.
    kept_channel: str | None = None
    #: How many cores share an operator's work.
    cores: float = 1
    #: How many share the work of a user's Python function.
    python_cores: float = 1
    #: Whether it holds Python objects, and so calls a function even when that has a translation.
    calls_python: bool = False
    #: Whether it calls the function of an operator that `is_narrow` on only some columns. A map of that kind
    #: with no translation goes to `Executor.discover`.
    narrows_calls: bool = False
    #: How many other machines it runs on, each with a network link of its own. 0 is this machine.
    machines: int = 0
    #: Whether it reads a source where that lies, as a database does its tables, so that no byte is fetched.
    reads_in_place: bool = False

    def runs_python(self, op: Operator) -> bool:
        """Whether it calls the real functions of a translated `op`."""
        return self.calls_python

    @abstractmethod
    def refusal(self, op: Operator) -> str | None:
        """Why this engine cannot run `op` with its exact meaning, or None when it can.

        `op` and its inputs have types, perhaps PENDING. Accept those; the question comes again.
        Collect and Write ask for `elements`, `batches` and `write`; Check, LoopHead and Loop for `keep`.
        """

    @abstractmethod
    def cost(self, op: Operator) -> Cost:
        """The engine's own work. The optimizer adds the time spent inside opaque functions."""


@dataclass(frozen=True, eq=False)
class Conversion:
    """A way from one channel to another. `wayang.<platform>.<name>.load` overrides its cost.

    Within a platform it is `Executor.convert`. Between two, one's `batches` feed the other's `load`.
    """

    name: str
    source: str
    target: str
    cost: Cost
    cores: float = 1


@dataclass(frozen=True)
class Description:
    """A platform as the optimizer sees it, for one job."""

    name: str
    engines: Sequence[Engine] = ()
    conversions: Sequence[Conversion] = ()
    startup_ms: float = 0
    #: Why the platform cannot start here, with the remedy.
    unavailable: str | None = None
    #: The channel that broadcasts reach its functions in, if it is not the driver's own list.
    broadcast_channel: str | None = None
    #: Plain JSON for the explanation's `platform_details`, such as the cores that the costs assume.
    details: Mapping[str, Any] = field(default_factory=dict)
    #: The channel that `prefer_dataset=True` asks for, if it has one.
    dataset_channel: str | None = None
    #: Whether it runs in the calling process, within the job's memory and with no function to be pickled.
    is_in_process: bool = False
    #: Whether it can call Python functions at all.
    has_python: bool = True


@dataclass(frozen=True, eq=False)
class Data:
    """Elements in a channel. Until it is kept, it is a recipe that the job reads at most once."""

    channel: str
    type: ElementType
    #: The executor's own business: an iterator, a query, an RDD.
    handle: Any
    #: Whether the order matters, and so must last through `keep`, `convert`, `batches` and `elements`.
    ordered: bool = False
    #: Known once it is kept.
    rows: int | None = None


#: By operator id, the elements that its Python took and the seconds that it spent.
FunctionTimes = dict[int, tuple[int, float]]


@dataclass
class Measurements:
    """What an executor could count for free."""

    #: True output rows, by operator id.
    rows: dict[int, int] = field(default_factory=dict)
    function_times: FunctionTimes = field(default_factory=dict)

    def update(self, later: Measurements) -> None:
        self.rows.update(later.rows)
        self.function_times.update(later.function_times)

    def take(self) -> Measurements:
        """All so far, which this one then forgets."""
        taken = Measurements(self.rows, self.function_times)
        self.rows, self.function_times = {}, {}
        return taken


class Executor(ABC):
    """Runs one job's operators on one platform. It raises only WayangErrors."""

    @abstractmethod
    def run(self, op: Operator, channel: str, inputs: Sequence[Data]) -> Data:
        """`op` on the engine of `channel`, as lazily as it can be. The result has `op.type`.

        For a Custom operator, inputs come in its own channels, and the result says what type it found.
        """

    def discover(self, op: AsRecords | MapFrames | Map, data: Data) -> Data:
        """Compute `data` once, learn its columns from all of it, and keep it in one of our channels.

        For a MapFrames or a Map, that is the columns of what its function makes of `data`.
        """
        raise PlatformError(f"{type(self).__name__} must define `discover`, or refuse {op.place}.")

    @abstractmethod
    def keep(self, data: Data) -> Data:
        """Compute `data` now, count it, and hold it for any number of readers, with no lineage."""

    def release(self, data: Data) -> None:  # noqa: B027 (optional)
        """Free what `keep` or `discover` holds."""

    def convert(self, data: Data, channel: str) -> Data:
        """The same elements in another of our channels."""
        return self.load(self.batches(data), data, channel)

    @abstractmethod
    def load(self, batches: Iterable[pa.RecordBatch], like: Data, channel: str) -> Data:
        """Take in another platform's `batches` of `like`, whose type and order carry over."""

    @abstractmethod
    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        """Stream the data to the calling process, with exactly `data.type.schema`."""

    def elements(self, data: Data) -> Iterator[list[Any]]:
        """Stream the data to the calling process, as lists of Python elements."""
        from wayang_airflow.types.codec import decode

        return (decode(batch, data.type) for batch in self.batches(data))

    def write(self, data: Data, write: PendingWrite) -> list[Any]:
        """Run the sink's writer over the data, and return its reports."""
        return [write.writer.write(self.batches(data))]

    def take_measurements(self) -> Measurements:
        """What was measured since the last call. Called after each stage."""
        return Measurements()

    def close(self) -> None:  # noqa: B027 (optional)
        """Free all that the job still holds. Called once, after success and failure alike."""


class Platform(ABC):
    """Importing one, and describing it, starts nothing and imports no engine."""

    name: str

    @abstractmethod
    def describe(self, env: JobEnvironment) -> Description:
        """Called for every job, so it must be quick."""

    @abstractmethod
    def start(self, env: JobEnvironment) -> Executor:
        """Called when a job first needs the platform."""

    def lend(self, env: JobEnvironment, executor: Callable[[], Executor]) -> None:  # noqa: B027 (optional)
        """Offer something to sources and sinks, before they open. Calling `executor` starts the platform."""

    def get_ready(self, env: JobEnvironment, operators: Sequence[Operator]) -> None:  # noqa: B027 (optional)
        """The job will run once it is planned. Begin what it likely needs, if that can go on meanwhile."""


class Plugin:
    """What `WayangContext.with_plugin` takes: platforms for the optimizer, or settings, or both."""

    def __init__(self, *platforms: Platform) -> None:
        self.platforms = platforms

    def configure(self, configuration: Configuration) -> None:
        """Adjust the configuration of a context that takes this plugin."""


def platform_of(channel: str) -> str:
    """A channel is named `<platform>.<form>`, except that a database's is `sql.query`."""
    return "postgres" if channel == SQL_QUERY else channel.partition(".")[0]
