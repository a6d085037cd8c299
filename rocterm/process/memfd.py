"""Files in memory. Pythons built for old systems, such as conda's, have none of this in `os` or `fcntl`."""

import ctypes
import os

CLOSE_ON_EXEC, ALLOW_SEALING = 1, 2
ADD_SEALS, GET_SEALS = 1033, 1034
SEAL_SHRINK = 2

_libc = ctypes.CDLL(None, use_errno=True)


def create(name: str, flags: int = CLOSE_ON_EXEC) -> int:
    descriptor: int = _libc.memfd_create(name.encode(), flags)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
