"""Fit nodes to the target as they are emitted: decompositions, workarounds, peepholes, padding."""
