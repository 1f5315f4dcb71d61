"""Says what a job did and why: the explanation, its drawing, lineage and progress."""
