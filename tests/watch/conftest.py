import contextlib

import pytest

from tests.watch.watching import Watcher


@pytest.fixture
def watch():
    """Attaches to a target, and takes the first poll."""
    with contextlib.ExitStack() as stack:

        def attach(pid):
            watcher = stack.enter_context(Watcher(pid))
            watcher.poll()
            return watcher

        yield attach
