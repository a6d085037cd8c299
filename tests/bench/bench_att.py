"""Decoding a thread trace: the largest real one if ROCTERM_TEST_DATA is set, and a generated one."""

import os
import time
from pathlib import Path

from rocterm.att.analysis import analyse, analyse_here
from rocterm.att.decoder import load_decoder
from rocterm.att.folder import read_folder
from rocterm.att.program import Program
from tests.att.encoder import capture_of, sample_trace
from tests.bench.figures import Figure, interleave


def _milliseconds(function):
    def once():
        start = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - start)

    return once


def _decoding(name, capture, rounds):
    decoder, program = load_decoder(), Program(capture)
    hits = analyse_here(capture, decoder, program).listing.total("hitcount")  # leaves the code disassembled
    samples = interleave(
        rounds,
        decode=_milliseconds(lambda: analyse_here(capture, decoder, program)),
        whole=_milliseconds(lambda: analyse(capture)),
    )
    size = sum(len(data) for _, data in capture.engines) / 1e6
    what = f"decode and sum {name} ({size:.1f} MB, {hits:,} instructions), disassembly aside"
    return Figure(
        what, samples["decode"], "ms", "under 100 ms", samples["whole"], "with child and disassembly"
    )


def measure(quick):
    rounds = 3 if quick else 9
    yield _decoding("a generated trace", capture_of(sample_trace(waves=40, loops=400)), rounds)
    if data := os.environ.get("ROCTERM_TEST_DATA"):
        largest = max(Path(data).glob("att/*gfx9*/*.att"), key=lambda path: path.stat().st_size)
        yield _decoding(largest.parent.name, *read_folder(largest), rounds)
