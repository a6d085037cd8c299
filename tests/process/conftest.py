import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.process.programs import AS_NOBODY, Program, compile_library, compile_program
from tests.support.gpu import unavailable


@pytest.fixture(scope="session")
def open_folder():
    """A folder that any user may read, as pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def sleeper(open_folder):
    return compile_program("sleeper", open_folder / "sleeper")


@pytest.fixture(scope="session")
def witness(open_folder):
    return compile_library("witness", open_folder / "libwitness.so")


@pytest.fixture
def start():
    with contextlib.ExitStack() as running:
        yield lambda *command, **options: running.enter_context(Program(*command, **options))


def _prefix_if_allowed(command):
    if not shutil.which(command[0]) or subprocess.run([*command, "true"], capture_output=True).returncode:
        unavailable(f"this machine does not allow `{' '.join(command)}`")
    return command


@pytest.fixture(scope="session")
def as_nobody():
    return _prefix_if_allowed(AS_NOBODY)


@pytest.fixture(scope="session")
def in_container():
    return _prefix_if_allowed(
        ["unshare", "--mount", "--pid", "--net", "--ipc", "--kill-child", "--mount-proc"]
    )
