"""From a model's files to a Program and its lazily read weights."""
