"""Runs a job stage by stage, and commits its sinks."""
