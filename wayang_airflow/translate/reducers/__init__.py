"""Recognises the aggregate that a reducer computes."""
