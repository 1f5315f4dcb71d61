"""What a write remembers of its rows: enough to tell whether a rerun brings the same ones, in any order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from wayang_airflow.plan.sinks import Writer
from wayang_airflow.storage.write import hashing
from wayang_airflow.types.numpy_arrays import flags, numbers

# Few enough for the processor's cache.
_ROWS_AT_ONCE = 32_768
# Two orders of summing a million floats differ by less than this share of the result.
_DRIFT = 1e-12


@dataclass(frozen=True)
class Digest:
    """Sums of hashes. Hashing every value adds a third to a write, so a large one has only its outline."""

    rows: int = 0
    outline: int = 0
    exact: int | None = 0
    #: As `exact`, but leaving the columns of floats out.
    rough: int = 0
    #: For each column of floats: their sum, under signs that the other columns choose, and their norm.
    floats: dict[str, Sequence[float]] = field(default_factory=dict)

    def __add__(self, other: Digest) -> Digest:
        outlined = Digest(self.rows + other.rows, (self.outline + other.outline) % 2**64, None)
        if self.exact is None or other.exact is None:
            return outlined
        floats = dict(self.floats)
        for name, (total, norm) in other.floats.items():
            before = floats.get(name, (0.0, 0.0))
            floats[name] = before[0] + total, math.hypot(before[1], norm)
        exact, rough = (self.exact + other.exact) % 2**64, (self.rough + other.rough) % 2**64
        return replace(outlined, exact=exact, rough=rough, floats=floats)

    def may_be_same(self, other: Digest) -> bool:
        return (self.rows, self.outline) == (other.rows, other.outline)

    def is_same(self, other: Digest) -> bool:
        return self.may_be_same(other) and self.exact is not None and self.exact == other.exact

    def is_near(self, other: Digest) -> bool:
        """Whether the rows differ only as two orders of summing floats do."""
        return (
            self.may_be_same(other)
            and None not in (self.exact, other.exact)
            and (self.rough, self.floats.keys()) == (other.rough, other.floats.keys())
            and all(math.isfinite(norm) for _, norm in self.floats.values())
            and all(
                abs(ours - theirs) <= _DRIFT * measures[1]
                for name, measures in self.floats.items()
                for ours, theirs in zip(measures, other.floats[name])
            )
        )


@dataclass
class Tally:
    """Takes the digest of batches. Past `most_hashes` rows it keeps no hashes, and only an outline."""

    most_hashes: float = math.inf
    #: Whether to go on hashing every value even so.
    is_always_exact: bool = False
    digest: Digest = field(default_factory=Digest)
    _hashes: list[np.ndarray] = field(default_factory=list)

    @property
    def hashes(self) -> np.ndarray | None:
        is_whole = self.digest.rows <= self.most_hashes
        return hashing.joined(self._hashes) if is_whole else None

    def add(self, batch: pa.RecordBatch) -> None:
        if not self.is_always_exact and self.digest.rows + batch.num_rows > self.most_hashes:
            self.digest = replace(self.digest, exact=None)
        for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
            rows = batch.slice(start, _ROWS_AT_ONCE)
            outline = Digest(rows.num_rows, int(hashing.outline_hashes(rows).sum()), None)
            if self.digest.exact is None:
                self.merge(Tally(digest=outline))
            else:
                digest, hashes = _digest_of(rows, outline)
                self.merge(Tally(digest=digest, _hashes=[hashes]))

    def merge(self, other: Tally) -> None:
        self.digest += other.digest
        self._hashes += other._hashes
        if self.digest.rows > self.most_hashes:
            self._hashes.clear()


@dataclass(frozen=True)
class TallyingWriter(Writer):
    """Reports a tally beside its writer's report. `fit` gives a batch as the target will hold it."""

    writer: Writer
    fit: Callable[[pa.RecordBatch], pa.RecordBatch]
    most_hashes: int
    is_always_exact: bool

    def write(self, batches: Iterable[pa.RecordBatch]) -> tuple[Any, Tally]:
        tally = Tally(self.most_hashes, self.is_always_exact)

        def tallied() -> Iterator[pa.RecordBatch]:
            for batch in map(self.fit, batches):
                tally.add(batch)
                yield batch

        return self.writer.write(tallied()), tally


def _digest_of(batch: pa.RecordBatch, outline: Digest) -> tuple[Digest, np.ndarray]:
    columns, rows = dict(zip(batch.schema.names, batch.columns)), batch.num_rows
    floats = {name: values for name, values in columns.items() if pa.types.is_floating(values.type)}
    sums = hashing.column_sums(((n, values) for n, values in columns.items() if n not in floats), rows)
    rough = hashes = hashing.mixed(sums)
    measures: dict[str, Sequence[float]] = {}
    if floats:
        hashes = hashing.mixed(sums + hashing.column_sums(floats.items(), rows))
        weights = rough.view(np.int64) * 2.0**-63
        weights += np.copysign(1.0, weights)
        measures = {name: _measure(values, weights) for name, values in floats.items()}
    return replace(outline, exact=int(hashes.sum()), rough=int(rough.sum()), floats=measures), hashes


def _measure(values: pa.Array, weights: np.ndarray) -> tuple[float, float]:
    floats = numbers(values.cast(pa.float64()), "<f8")
    if values.null_count:
        floats = np.where(flags(values.is_valid()), floats, np.pi)
    with np.errstate(all="ignore"):
        # Not `dot`, whose threads would spin beside the writer's.
        total, squares = np.einsum("i,i", floats, weights), np.einsum("i,i", floats, floats)
    if math.isfinite(squares) or np.isfinite(floats).all():
        return float(total), math.sqrt(squares)
    finite = np.nan_to_num(floats, nan=np.e, posinf=np.euler_gamma, neginf=-np.euler_gamma)
    return _measure(pa.Array.from_buffers(pa.float64(), len(finite), [None, pa.py_buffer(finite)]), weights)
