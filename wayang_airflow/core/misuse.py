"""Says why a call does not fit its signature, and what to write. It is loaded only after such a call."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from wayang_airflow.core.origin import caller

#: Our keywords, and what pandas, Polars and Spark call them, in lower case and with no underscores.
_OTHERS_SAY = {
    "url": "path paths source file filename filepathorbuffer pathorbuf",
    "delimiter": "sep separator",
    "header": "hasheader includeheader",
    "null_values": "navalues nullvalue",
    "null_value": "narep",
    "quote": "quotechar",
    "encoding": "charset",
    "trim": "skipinitialspace ignoreleadingwhitespace ignoretrailingwhitespace",
    "projection": "columns usecols",
    "projection_columns": "columns projection selectedfields",
    "record_type": "columns usecols names schema newcolumns",
    "column_types": "dtype dtypes schemaoverrides parsedates converters",
    "bad_lines": "onbadlines ignoreerrors badrecordspath",
    "filter_expressions": "filter filters rowfilter where",
    "conn_id": "con connection storageoptions",
    "partition_by": "partitioncols partitionedby",
    "mode": "ifexists savemode",
    "version": "versionasof",
    "table": "name tablename dbtable",
    "key_udf": "by key",
    "keys": "subset on",
    "keep_max": "keep",
    "mapping": "columns mapper",
    "that": "other right",
    "udf": "f func function condition predicate",
    "sample_size": "n",
    "seed": "randomstate",
    "suffix": "suffixes rsuffix",
    "descending": "reverse",
}
#: For keywords of theirs that have no twin here.
_INSTEAD = {
    "inferschema inferschemalength lowmemory": "Leave it out: types are found from all the values.",
    "index indexcol ignoreindex": "Leave it out: rows have no index.",
    "inplace": "Leave it out, and use the DataQuanta that is returned.",
    "lines multiline orient": "Leave it out: the layout is found from the file.",
    "ascending": 'Write descending=True, or col("a").desc() for one key of several.',
    "nrows": "Call .limit(n) on the result.",
    "frac fraction": "Give the number of elements, as sample_size.",
    "filter filters where": "Call .filter(...) on the result.",
}
_PART_OF_A_FOLDER = 'To replace a part of a folder, pass partition_by and mode="overwrite_partitions".'
#: For calls whose signature alone would not show the way.
_EXAMPLES = {
    "read_table": 'read_table(TableSource("conn_id", "orders"))',
    "join": 'join(this_key, that, that_key), or join_records(that, on="id", how="left")',
    "rename": 'rename({"old": "new"})',
    "sql": 'sql("select * from t", t=data)',
}


def misuse(
    function: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    error: TypeError,
) -> str:
    """It repeats no argument's value, since one may be a password."""
    parameters = list(inspect.signature(function).parameters.values())
    bound = int(bool(parameters) and parameters[0].name in ("self", "cls"))
    parameters, given = parameters[bound:], len(args) - bound
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    placed = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    kinds = {p.kind for p in parameters}
    unknown = [] if inspect.Parameter.VAR_KEYWORD in kinds else [key for key in keywords if key not in named]
    twice = [p.name for p in placed[:given] if p.name in keywords and p.name in named]
    missing = [
        p.name for p in placed[given:] if p.default is p.empty and p.name not in set(keywords) & set(named)
    ]
    remedy = None
    if unknown:
        problem, remedy = f'has no argument "{unknown[0]}"', _remedy(unknown[0], named)
    elif given > len(placed) and inspect.Parameter.VAR_POSITIONAL not in kinds:
        taken = "1 argument" if len(placed) == 1 else f"{len(placed) or 'no'} arguments"
        problem = f"takes {taken} by position, but got {given}"
    elif twice:
        problem = f'got "{twice[0]}" both by position and by name'
    elif missing:
        problem = f'lacks the argument "{missing[0]}"'
    else:
        problem = f"was called wrongly: {error}"
    usage = _EXAMPLES.get(name) or f"{name}{_usage(parameters)}"
    return f"{name} at {caller()} {problem}. {remedy or f'Write {usage}.'}"


def _remedy(keyword: str, ours: Collection[str]) -> str | None:
    plain = keyword.replace("_", "").lower()
    spellings = {name.replace("_", ""): name for name in ours}
    twins = [name for name, theirs in _OTHERS_SAY.items() if name in ours and plain in theirs.split()]
    advice = [text for theirs, text in _INSTEAD.items() if plain in theirs.split()]
    if plain in ("where", "replacewhere") and "partition_by" in ours:
        return _PART_OF_A_FOLDER
    if advice and not twins:
        return advice[0]
    nearest = twins or [spellings[near] for near in difflib.get_close_matches(plain, spellings, 1, 0.7)]
    return f'Did you mean "{nearest[0]}"?' if nearest else None


def _usage(parameters: Sequence[inspect.Parameter]) -> str:
    plain = (type(None), bool, int, float, str)
    bare = [
        p.replace(
            annotation=p.empty,
            default=p.default if isinstance(p.default, plain) or p.default is p.empty else ...,
        )
        for p in parameters
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")
