"""Reading Parquet files, for folders and for tables."""
