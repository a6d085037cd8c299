import ctypes.util
import sys

from rocterm.demo.runtime import debian_runtime
from tests.engine.building import PROGRAMS
from tests.support.cli import json_of, rocterm
from tests.support.gpu import unavailable


def test_a_recording_of_rocrand_names_its_kernels(tmp_path):
    if not ctypes.util.find_library("rocrand"):
        unavailable("rocRAND is not installed. Run `apt install librocrand1`.")
    variables = [f"{name}={value}" for name, value in debian_runtime().environment().items()]
    program = sys.executable, "-I", PROGRAMS / "rocrand.py"
    done = rocterm("record", "-o", tmp_path / "rocrand.db", "--", "env", *variables, *program)
    assert done.returncode == 0, done.stderr
    report = json_of("report", tmp_path / "rocrand.db")
    [kernel] = [kernel for kernel in report["kernels"] if "uniform_distribution<float>" in kernel["name"]]
    assert "rocrand_host::detail::generate_kernel<" in kernel["name"]
    assert kernel["calls"] == kernel["timed"] == 7
