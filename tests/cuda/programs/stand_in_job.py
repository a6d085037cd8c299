"""A CUDA program, on the stand-in library. Its arguments are the libraries to load."""

import ctypes
import os
import sys

from commands import serve


class StandInJob:
    def __init__(self, paths):
        self._driver, *_ = map(ctypes.CDLL, paths)
        self._names = {}  # CUPTI's records point at names that stay

    def call(self, function, *arguments):
        return getattr(self._driver, function)(*arguments)

    def launch(self, name, count=1, stream=8, ns=5000, blocks=3):
        text = self._names.setdefault(name, name.encode())
        for _ in range(count):
            self._driver.launch(text, stream, ns, blocks)

    def load(self, module, cubin_hex):
        cubin = bytes.fromhex(cubin_hex)
        self._driver.change_module(True, module, cubin, len(cubin))

    def fork_and_exit(self):
        if not (child := os.fork()):
            ctypes.CDLL(None).exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


serve(StandInJob(sys.argv[1:]))
