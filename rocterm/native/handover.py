"""Puts the engine into a command at launch, and receives each of its processes' rings."""

import contextlib
import os
import re
import secrets
import select
import socket
import struct
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rocterm.native.paths import built

if TYPE_CHECKING:
    from rocterm.native.ring import Ring

ENGINE = "librocterm_engine.so"
CUDA_SHIM = "librocterm_cuda.so"
HANDOVER = "ROCTERM_HANDOVER"
ERROR = struct.Struct("<i")  # the message starts with this, and ends with the secret
CREDENTIALS = struct.Struct("<iII")
MAX_SILENT_CONNECTIONS = 256


class Listener:
    """An abstract socket, which leaves no file behind. Anyone can reach it, so a message needs the secret."""

    def __init__(self) -> None:
        name, self._secret = f"rocterm-{secrets.token_hex(8)}", secrets.token_hex(16)
        self.address = f"{name}:{self._secret}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._socket.bind(f"\0{name}")
        self._socket.listen(socket.SOMAXCONN)
        self._connections: dict[int, socket.socket] = {}  # oldest first
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for each in (self._socket, *self._connections.values()):
            each.close()

    def accept(self, timeout: float) -> "tuple[int, Ring] | None":
        """The next process's PID and ring, which is already timing. It may have ended since.

        Raises RoctermError for a process whose engine has turned itself off. Later calls still work.
        """
        deadline = time.monotonic() + timeout
        while ready := self._poll.poll(max(deadline - time.monotonic(), 0) * 1000):
            descriptor = ready[-1][0]
            if descriptor == self._socket.fileno():
                self._admit()
                continue
            with self._forget(descriptor) as connection:
                if handed := self._receive(connection):
                    return handed
            if time.monotonic() > deadline + 1:  # a flood of strangers
                break
        return None

    def _admit(self) -> None:
        with contextlib.suppress(BlockingIOError):
            connection, _ = self._socket.accept()
            self._connections[connection.fileno()] = connection
            self._poll.register(connection, select.POLLIN)
        if len(self._connections) > MAX_SILENT_CONNECTIONS:
            self._forget(next(iter(self._connections))).close()

    def _forget(self, descriptor: int) -> socket.socket:
        self._poll.unregister(descriptor)
        return self._connections.pop(descriptor)

    def _receive(self, connection: socket.socket) -> "tuple[int, Ring] | None":
        from rocterm.native.ring import Ring, engine_is_off  # `rocterm env` has no need of cffi

        message, descriptors, *_ = socket.recv_fds(connection, 256, 1)
        try:
            if not secrets.compare_digest(message[ERROR.size :], self._secret.encode()):
                return None
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
            pid = CREDENTIALS.unpack(peer)[0]
            if not descriptors:
                raise engine_is_off(pid, ERROR.unpack_from(message)[0])
            return pid, Ring.from_fd(descriptors[0], pid)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)


def engine_environment(base: Mapping[str, str], listener: Listener | None) -> dict[str, str]:
    """`base`, with what loads the engine. With no listener, the engine idles until a viewer comes."""
    entry = re.sub(r'[ "\\]', r"\\\g<0>", str(built(ENGINE)))  # the runtime splits the list at bare spaces
    tools = base.get("HSA_TOOLS_LIB", "")
    return {
        **base,
        "HSA_TOOLS_LIB": tools if entry in tools else f"{tools} {entry}".strip(),
        # Without this, a runtime that has rocprofiler-register ignores the list.
        "HSA_TOOLS_ROCPROFILER_V1_TOOLS": "1",
        # The CUDA driver takes one library only, so another tool's stays.
        "CUDA_INJECTION64_PATH": base.get("CUDA_INJECTION64_PATH") or str(built(CUDA_SHIM)),
        **({HANDOVER: listener.address} if listener else {}),
    }
