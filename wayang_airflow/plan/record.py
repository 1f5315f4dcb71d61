"""Object files hold pickles, and the stored ones name these classes by this module's path."""

from wayang_airflow.types.record import Edge, PageRank, Record, Tuple2, make_record

__all__ = ["Edge", "PageRank", "Record", "Tuple2", "make_record"]
