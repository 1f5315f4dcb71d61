"""What can be told about a function besides its result: what it reads, changes and rules out."""
