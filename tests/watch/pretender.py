"""Pretends to have as many queues as it is told, each huge, full of random bytes, and racing ahead."""

import ctypes
import mmap
import random
import struct
import sys

SLOTS = 1 << 17


def address(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


ring = mmap.mmap(-1, SLOTS * 64, mmap.MAP_PRIVATE)
ring[:] = random.Random(0).randbytes(len(ring))
ring[::64] = bytes([2]) * SLOTS
count = int(sys.argv[1])
pages = mmap.mmap(-1, count * 8192 + 4096, mmap.MAP_PRIVATE)
for number in range(count):
    at = number * 8192 + 4096
    queue = address(pages) + at
    struct.pack_into("<I4xQQI4xQ96xI", pages, at, 0, address(ring), queue + 1024, SLOTS, number, 128)
    struct.pack_into("<q40xQ", pages, at + 1024, -1, queue)
for guard in range(0, len(pages), 8192):
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(address(pages) + guard), 4096, 0)
print("ready", flush=True)
for step, _ in enumerate(sys.stdin, 1):
    for number in range(count):
        struct.pack_into("<Q64xQ", pages, number * 8192 + 4096 + 56, (step + 1) * SLOTS, step * SLOTS)
    print("moved", flush=True)
