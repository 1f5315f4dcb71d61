"""What the modes with `keys` mean. Targets bring together the rows of each key, and apply the verdict."""
