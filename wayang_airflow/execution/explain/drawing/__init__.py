"""Draws explanations: one self-contained page for the Airflow tab, notebooks and files."""

from wayang_airflow.execution.explain.drawing.page import render_frame, render_html, render_page

__all__ = ["render_frame", "render_html", "render_page"]
