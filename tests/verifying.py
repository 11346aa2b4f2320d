"""What the tests of `verify` share."""

import contextlib

import pytest

import p2o_ext
from p2o_ext import verification
from p2o_ext.worker.client import Worker


@pytest.fixture(scope="module", autouse=True)
def warm_workers():
    """Spares each verification in a module that imports this the seconds that Paddle takes."""
    started = {}

    class Borrowed:
        def __init__(self, name):
            self.run = started.setdefault(name, Worker(name)).run

        def stop(self):
            pass

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verification, "Worker", Borrowed)
        yield
    for worker in started.values():
        worker.stop()


@contextlib.contextmanager
def rule(op, function, **slots):
    registered = p2o_ext.register_mapper(op, replace=not slots, **slots)(function)
    try:
        yield
    finally:
        registered.remove()
