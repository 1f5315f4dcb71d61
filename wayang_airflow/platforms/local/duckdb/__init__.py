"""The local engine for columns: DuckDB, fed and read through Arrow."""
