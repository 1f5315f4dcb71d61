"""How batches become files: on all cores, and in bounded memory."""
