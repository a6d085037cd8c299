"""Code objects and kernel names, which outlive an unload or a crash."""

import ctypes.util
import os
import signal
import subprocess
import sys

import pytest

from rocterm.model.records import Timing
from rocterm.native.handover import engine_environment
from rocterm.native.ring import native
from tests.engine.building import PROGRAMS, compile_c
from tests.support.gpu import BASIC_CODE_OBJECT, EXTRA_CODE_OBJECT, TILED, one_runtime, step, unavailable


@pytest.mark.parametrize("memory", [False, True])
def test_names_and_bytes_outlive_an_unload_and_a_crash(traced, memory):
    target, viewer = traced()
    target.load(memory=memory)
    target.launch("gamma", count=4)
    target.sync()
    target.unload()
    target.launch("spill")
    target.send(step.crash(signal.SIGKILL))
    target.process.wait()
    viewer.until_ended()
    assert viewer.calls() == {"gamma": 4, "spill": 1}
    extra, basic = viewer.code_object("gamma"), viewer.code_object("spill")
    assert basic.loaded_at < extra.loaded_at < extra.unloaded_at
    assert (basic.unloaded_at, basic.gfx_target, basic.gpu) == (None, "gfx90a", 0)
    assert extra.read_image() == EXTRA_CODE_OBJECT.read_bytes()
    assert basic.read_image() == BASIC_CODE_OBJECT.read_bytes()


@one_runtime
def test_an_address_that_is_reused_between_two_polls_keeps_both_names(traced, tmp_path):
    renamed = tmp_path / "renamed.co"
    # The loader goes by .symtab and the notes, so a name of the same length can be put in its place.
    renamed.write_bytes(EXTRA_CODE_OBJECT.read_bytes().replace(b"gamma", b"delta"))
    target, viewer = traced()
    for _ in range(3):
        for name, path in (("gamma", EXTRA_CODE_OBJECT), ("delta", renamed)):
            target.load(path=path)
            target.launch(name, count=len(path.stem))
            target.sync()
            target.unload()
    assert viewer.close().calls() == {"gamma": 15, "delta": 21}
    unloaded = [code for code in viewer.frame.code_objects if code.unloaded_at]
    assert len({code.load_base for code in unloaded}) < len(unloaded) == 6


@one_runtime
def test_a_code_object_larger_than_the_ring_arrives_whole_before_its_dispatches(traced, tmp_path):
    image = bytearray(EXTRA_CODE_OBJECT.read_bytes())
    headers_at = int.from_bytes(image[40:48], "little")
    headers = image[headers_at:]  # HIP takes the file to end where its section headers do
    image += bytes(range(256)) * (3 * native().RING_EVENT_BYTES // 256)
    image[40:48] = len(image).to_bytes(8, "little")
    (large := tmp_path / "large.co").write_bytes(image + headers)
    target, viewer = traced()
    target.load(path=large)
    target.launch("gamma", count=9)
    assert viewer.until_counted(9).calls() == {"gamma": 9}
    assert viewer.code_object("gamma").read_image() == large.read_bytes()


@one_runtime
def test_kernels_are_named_where_a_container_denies_process_vm_readv(traced):
    denial = compile_c("deny_readv", PROGRAMS / "deny_readv.c")
    target, viewer = traced(prefix=[denial])
    target.launch("tiled", count=3)
    assert viewer.until_counted(3).calls() == {TILED: 3}
    assert viewer.frame.status.notes == ()


@pytest.mark.parametrize("runtime", ["5.2.3"], indirect=True)
def test_the_kernels_of_a_library_show_by_name(runtime, listener, view):
    if not ctypes.util.find_library("rocrand"):
        unavailable("rocRAND is not installed. Run `apt install librocrand1`.")
    env = engine_environment(os.environ | runtime.environment(), listener)
    subprocess.run([sys.executable, "-I", PROGRAMS / "rocrand.py"], env=env, check=True)
    viewer = view(listener.accept(0)[1]).until_ended()
    (name,) = [name for name in viewer.calls() if "uniform_distribution<float>" in name]
    assert "rocrand_host::detail::generate_kernel<" in name
    assert viewer.timings(name) == {Timing.TIMED: 7}
