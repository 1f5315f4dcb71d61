"""The positions of the rows that were deleted from a file without rewriting it."""

from __future__ import annotations

import base64
import string
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

import pyarrow as pa

from wayang_airflow.storage.stores import Location
from wayang_airflow.storage.tables import bitmaps
from wayang_airflow.storage.tables.delta.log import Action
from wayang_airflow.storage.tables.model import Deletes
from wayang_airflow.storage.tables.reading import load_once

_UUID_LETTERS = 20
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)


@dataclass(frozen=True)
class DeletionVector(Deletes):
    #: The vector itself when `location` is None.
    encoded: str
    offset: int
    size: int
    location: Location | None = field(compare=False)
    #: The data file, for messages.
    owner: str

    @classmethod
    def of(cls, add: Action, resolve: Callable[[str], Location]) -> DeletionVector:
        vector = add["deletionVector"]
        kind, encoded = vector["storageType"], vector["pathOrInlineDv"]
        location = resolve(encoded) if kind == "p" else None
        if kind == "u":
            folder, name = encoded[:-_UUID_LETTERS], uuid.UUID(bytes=_decode(encoded[-_UUID_LETTERS:]))
            location = resolve(f"{quote(folder)}/deletion_vector_{name}.bin".lstrip("/"))
        return cls(
            encoded, vector.get("offset") or 1, vector["sizeInBytes"], location, resolve(add["path"]).url
        )

    def load(self) -> pa.Table:
        if self.location is None:
            return bitmaps.positions_in(_decode(self.encoded)[: self.size], self.owner)
        store, key = self.location.store, self.location.key

        def read() -> pa.Table:
            framed = store.read(key, self.offset, self.size + bitmaps.FRAME_BYTES)
            return bitmaps.positions_in_frame(framed, self.owner)

        return load_once(store, (key, self.offset), read)


def _decode(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))
