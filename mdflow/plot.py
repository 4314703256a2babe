"""Plots of a store's variables, as the report has them. Each returns its matplotlib Axes."""

from mdflow.results.report.figures import interaction_map, profile, series

__all__ = ["interaction_map", "profile", "series"]
