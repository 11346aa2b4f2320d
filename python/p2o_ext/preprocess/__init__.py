"""A toolkit's pre-processing steps, as nodes."""
