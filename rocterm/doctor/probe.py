"""The self-test's HIP program. It needs no compiler: a memset is a kernel of the runtime's own.

Its argument is a socket. For each count that it reads there, it makes that many memsets between two events,
and answers with HIP's figure for the nanoseconds between them.
"""

import socket
import sys

from rocterm.demo.hip import Hip, HipError

BUFFER_BYTES = 128 << 20  # a memset then takes far longer than its launch


def serve(channel: socket.socket) -> None:
    hip = Hip()
    stream, memory, start, end = hip.stream(), hip.allocate(BUFFER_BYTES), hip.event(), hip.event()
    for line in channel.makefile():
        hip.record(start, stream)
        for _ in range(int(line)):
            hip.memset(memory, BUFFER_BYTES, stream)
        hip.record(end, stream)
        hip.wait(end)
        channel.sendall(b"%d\n" % hip.elapsed_ns(start, end))
    hip.synchronize()


if __name__ == "__main__":
    try:
        serve(socket.socket(fileno=int(sys.argv[1])))
    except (HipError, OSError) as error:
        sys.exit(str(error))
