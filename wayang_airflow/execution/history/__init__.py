"""What past runs of a job measured, kept for the planning of the next."""
