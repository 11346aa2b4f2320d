"""One adapter for each runtime, named as its target is.

`load(model, inputs, outputs)` returns a function from a feed to the outputs, in that order. An
adapter imports nothing of p2o_ext, so that it can be loaded by its path in the runtime's own
environment. What the user should know about a run, it logs to "p2o_ext.runtime" at level INFO.
Some runtimes leave files in the current folder, print, or crash: call them in a worker.
"""
