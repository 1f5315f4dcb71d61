"""How each Arrow type lives in a DataFrame. One that Spark lacks travels in a carrier that loses nothing."""

from __future__ import annotations

import functools

import pyarrow as pa
from pyarrow import types

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}
_SAME = {pa.null(), pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary(), pa.date32()}
_SAME |= {pa.int8(), pa.int16(), pa.int32(), pa.int64()}


@functools.cache
def carrier(arrow: pa.DataType) -> pa.DataType | None:
    """The Arrow form of the Spark type that holds `arrow`; None if there is none."""
    if arrow in _SAME or (types.is_decimal128(arrow) and 0 <= arrow.scale <= arrow.precision):
        return arrow
    if types.is_timestamp(arrow) and arrow.unit != "ns":
        return pa.timestamp("us", arrow.tz and "UTC")
    if types.is_timestamp(arrow) or types.is_time64(arrow) or types.is_duration(arrow):
        return pa.int64()
    if types.is_time32(arrow):
        return pa.int32()
    if types.is_map(arrow):
        key, item = carrier(arrow.key_type), carrier(arrow.item_type)
        return None if key is None or item is None or types.is_null(key) else pa.map_(key, item)
    if types.is_list(arrow):
        item = carrier(arrow.value_type)
        return None if item is None else pa.list_(item)
    if types.is_struct(arrow):
        fields = {field.name: carrier(field.type) for field in arrow}
        is_sound = 0 < len({name.lower() for name in fields}) == arrow.num_fields
        return pa.struct(fields) if is_sound and all(t is not None for t in fields.values()) else None
    return _WIDER.get(arrow)
