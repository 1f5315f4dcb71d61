"""Everyday ETL beside the fastest peer: files in, and files or tables out."""
