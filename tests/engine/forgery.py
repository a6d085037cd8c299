"""Writes rings by hand, with no engine."""

import fcntl
import os

import numpy as np

from rocterm.native.ring import ffi, native
from rocterm.native.ring_reader import EVENT
from rocterm.process import memfd


def ring_file(size=None, seals=memfd.SEAL_SHRINK, magic=None):
    file = os.fdopen(memfd.create("rocterm-ring", memfd.ALLOW_SEALING), "r+b", buffering=0)
    file.write(ffi.buffer(ffi.new("uint32_t[]", [magic or native().RING_MAGIC, native().RING_VERSION])))
    file.truncate(size or ffi.sizeof("struct ring"))
    fcntl.fcntl(file, memfd.ADD_SEALS, seals)
    return file


def packed(name, **fields):
    return bytes(ffi.buffer(ffi.new(f"struct {name} *", fields)))


def write_events(ring, events):
    data = b"".join(
        EVENT.pack(kind, len(body), time, launches) + body for kind, time, launches, body in events
    )
    ffi.memmove(ring.shared.events + ring.shared.events_written, data, len(data))
    ring.shared.events_written += len(data)
    return len(data)


def records_of(ring):
    """Its launches and its endings, each as rows of 64-bit words."""
    tables = ring.shared.launches, ring.shared.endings
    return [np.frombuffer(ffi.buffer(table), np.uint64).reshape(len(table), -1) for table in tables]
