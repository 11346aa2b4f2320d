"""Measure what a lower precision costs, and hold it to a tolerance."""
