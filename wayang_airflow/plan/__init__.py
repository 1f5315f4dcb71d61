"""Plans as frozen data: operators, and what sources and sinks promise."""
