"""What reading and writing CSV agree on."""

#: Those that are detected, the likeliest first.
DELIMITERS = (",", ";", "\t", "|")
#: Text with any of those, with a space or BOM at an edge, or with nothing at all. For Python and RE2 alike.
QUOTED_SIGNS, QUOTED_ENDS, QUOTED_STARTS = '",;\t|\r\n', " \v\f", "[ \v\f\ufeff]|$|(?i:sep=)"
NEEDS_QUOTES = f"[{QUOTED_SIGNS}]|[{QUOTED_ENDS}]$|^(?:{QUOTED_STARTS})"
#: In a folder's layout, it says that reading must take the ' off escaped formulas.
FORMULAS_NOTE = "formulas"
