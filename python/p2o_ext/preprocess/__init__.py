"""A toolkit's pre-processing steps, as nodes."""

#: The steps' nodes have it in place of a Paddle op's name, and their own names start with it.
OP_NAME = "preprocess"
