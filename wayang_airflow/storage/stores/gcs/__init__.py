"""Google Cloud Storage. A file's version is its generation."""
