"""Metrics, intervals, and how each protocol scores a system's lists."""
