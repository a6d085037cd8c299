import subprocess
from pathlib import Path

from rocterm.native.paths import PACKAGE
from tests.support.gpu import one_runtime


@one_runtime
def test_our_declarations_match_the_real_headers(runtime):
    folders = runtime.hip.parent.parent / "include", PACKAGE / "native"
    command = [
        "c++",
        "-fsyntax-only",
        *(f"-I{folder}" for folder in folders),
        Path(__file__).with_name("layout.cpp"),
    ]
    assert subprocess.run(command, capture_output=True, text=True, check=False).stderr == ""
