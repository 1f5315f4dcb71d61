"""`mode="refresh"`: from what changed in the sources to the least work that keeps the target right."""
