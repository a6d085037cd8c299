import contextlib
import os

import pytest

from rocterm.native.handover import Listener, engine_environment
from tests.engine.viewing import Viewer


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def listener():
    with Listener() as listening:
        yield listening


@pytest.fixture
def view(cleanup):
    """Makes a Viewer of a ring."""

    def start(ring):
        return Viewer(cleanup.enter_context(ring))

    return start


@pytest.fixture
def traced(start_target, listener, view):
    """Starts a target under the engine, as `rocterm run` would. Gives it and its Viewer."""

    def start(env=None, **options):
        target = start_target(env=engine_environment(env or {}, listener), **options)
        pid, ring = listener.accept(60)
        assert pid == target.pid != os.getpid()
        return target, view(ring)

    return start
