"""What a run with `only_new` costs once many files have been taken."""
