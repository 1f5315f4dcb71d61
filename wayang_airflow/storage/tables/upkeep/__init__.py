"""Keeps lake tables healthy: compaction, expiry of versions, and the removal of unused files."""
