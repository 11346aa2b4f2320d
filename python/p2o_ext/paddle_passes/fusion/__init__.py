"""Passes that put one op in the place of the several that spell its formula."""
