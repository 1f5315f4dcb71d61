"""Azure Blob Storage, and Data Lake Storage Gen2 through the same interface."""
