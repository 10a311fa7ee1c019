"""Ranking, metrics and baselines."""
