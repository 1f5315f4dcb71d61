"""A keyed write to a lake table, as a plan.

The events and the stored rows that have their keys are sorted together by key, and the writer stages what
the mode makes of them. Then the files that lose a row are written again.
"""
