"""One file for each engine, with what it writes in another way than standard SQL."""
