"""The package as a user gets it, away from the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from rocterm import __version__
from tests.support.gpu import one_runtime, step, target_command
from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@one_runtime
def test_a_wheel_built_from_the_sdist_has_its_styles_engine_and_demo(runtime, tmp_path):
    # A build that reached for ROCm's headers would meet these first.
    for header in "hsa/hsa.h", "hip/hip_runtime.h", "hsakmt/hsakmt.h", "linux/kfd_ioctl.h":
        (tmp_path / "include" / header).parent.mkdir(parents=True)
        (tmp_path / "include" / header).write_text("#error this build must need no ROCm\n")
    (spaced := tmp_path / "built here").mkdir()
    tools = {
        "TMPDIR": str(spaced),
        "CPATH": str(tmp_path / "include"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, CHECKOUT, env=os.environ | tools)
    [wheel] = tmp_path.glob("*.whl")
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", home, "install", "--no-deps", "--no-index", wheel)
    # It borrows our dependencies, but not the hook that points at the checkout.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    installed = home / "bin/rocterm"
    assert run(installed, "--version", cwd=tmp_path) == f"rocterm {__version__}\n"
    assert f"HSA_TOOLS_LIB={home}/" in run(installed, "env", cwd=tmp_path)
    with Terminal(installed, "demo", cwd=tmp_path) as terminal:
        terminal.sees("SIMULATED", "TRACE", "flash_backward")
        terminal.press("q")
        terminal.sees("[exit 0] restored")


@one_runtime
def test_the_example_in_the_api_page_runs(start_target, tmp_path):
    target = start_target()
    target.keep_launching()
    example = re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/api.md").read_text(), re.DOTALL)[1]
    assert "alpha" in run(sys.executable, "-c", example, target.pid, cwd=tmp_path)
    assert (tmp_path / "snapshot.db").exists()


@one_runtime
def test_recording_loads_no_screen(runtime, tmp_path):
    job = target_command(runtime, step.launch(), step.sync())
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "rocterm",
        "record",
        "-o",
        tmp_path / "file",
        "--",
        *job,
    ]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imports
    assert "textual" not in imports


@one_runtime
def test_it_needs_nothing_that_condas_python_lacks(runtime, tmp_path):
    program = (
        "import fcntl, os; del os.memfd_create, os.posix_spawnp, os.pidfd_open, fcntl.F_GET_SEALS;"
        "from rocterm.cli.main import main; main()"
    )
    job = target_command(runtime, step.launch(count=7), step.sync())
    assert "Dispatches: 7 " in run(
        sys.executable, "-c", program, "run", "--output", tmp_path / "log", "--", *job
    )
