"""Delta Lake: the log and the files go through our stores; deltalake makes checkpoints."""
