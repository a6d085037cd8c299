"""Decodes AQL packets, the 64-byte commands in a queue's ring."""

import operator
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from rocterm.model.queues import Packet, PacketKind, Signal
from rocterm.model.records import Records

PACKET_BYTES = 64
MAX_WORKGROUP = 1024
SIGNAL_VALUE_AT = 8  # a signal's handle is the address of an amd_signal_t, which holds its value here

VENDOR, INVALID, KERNEL_DISPATCH, BARRIER_AND, AGENT_DISPATCH, BARRIER_OR = range(6)
BARRIER_VALUE_FORMAT = 2  # of a vendor packet

# A slot, read as a kernel dispatch and, in the last two fields, as a barrier.
PACKET = np.dtype(
    {
        "names": [
            "type",
            "workgroup",
            "grid",
            "scratch",
            "lds",
            "kernel_object",
            "completion",
            "format",
            "signals",
        ],
        "formats": ["u1", ("<u2", 3), ("<u4", 3), "<u4", "<u4", "<u8", "<u8", "u1", ("<u8", 5)],
        "offsets": [0, 4, 12, 24, 28, 32, 56, 2, 8],
        "itemsize": PACKET_BYTES,
    }
)
_DISPATCH = struct.Struct("<4x3H2x3I8xQ16xQ")
_BARRIER = struct.Struct("<8x5Q")
_BARRIER_VALUE = struct.Struct("<8xQqqI")
_CONDITIONS = (operator.eq, operator.ne, operator.lt, operator.ge)
_KINDS = {
    VENDOR: PacketKind.VENDOR,
    INVALID: PacketKind.UNWRITTEN,
    KERNEL_DISPATCH: PacketKind.KERNEL,
    BARRIER_AND: PacketKind.BARRIER_AND,
    BARRIER_OR: PacketKind.BARRIER_OR,
}
# The two plain barriers have the same body, and HIP uses only the first.
_FORMATS = {0: PacketKind.BARRIER_AND, 1: PacketKind.VENDOR, BARRIER_VALUE_FORMAT: PacketKind.BARRIER_VALUE}


def are_dispatches(packets: Records) -> npt.NDArray[np.bool_]:
    """Which written slots hold kernel dispatches. A slot that the GPU has taken has only its body to tell."""
    kind = packets["type"]
    found: npt.NDArray[np.bool_] = kind == KERNEL_DISPATCH
    if (taken := kind == INVALID).any():
        workgroup, grid = packets["workgroup"].T.astype(np.int64), packets["grid"].T
        found |= taken & _is_launch(workgroup, grid, packets["kernel_object"])
    return found


def _is_launch(workgroup: Any, grid: Any, kernel_object: Any) -> Any:
    """For one packet or an array. HIP leaves junk in a barrier's spare fields, so every figure must fit."""
    size = workgroup[0] * workgroup[1] * workgroup[2]
    has_grid = (grid[0] > 0) & (grid[1] > 0) & (grid[2] > 0)
    return (size > 0) & (size <= MAX_WORKGROUP) & has_grid & (kernel_object > 0) & (kernel_object % 64 == 0)


def are_free_barriers(packets: Records) -> npt.NDArray[np.bool_]:
    """Which written slots hold barriers that name no signal to wait for."""
    signals, form = packets["signals"], packets["format"]
    plain = (form == 0) & ~signals.any(axis=1)
    found: npt.NDArray[np.bool_] = plain | ((form == BARRIER_VALUE_FORMAT) & (signals[:, 0] == 0))
    return found


def _kind(raw: bytes, consumed: bool) -> PacketKind:
    if raw[0] == VENDOR and raw[2] == BARRIER_VALUE_FORMAT:
        return PacketKind.BARRIER_VALUE
    if raw[0] != INVALID or not consumed:
        return _KINDS.get(raw[0], PacketKind.OTHER)
    fields = _DISPATCH.unpack_from(raw)
    if _is_launch(fields[:3], fields[3:6], fields[6]):
        return PacketKind.KERNEL
    return _FORMATS.get(raw[2], PacketKind.OTHER)


def decode_packet(
    raw: bytes,
    index: int,
    kernel_key: Callable[[int], int | None],
    signal_value: Callable[[int], int | None],
    *,
    consumed: bool = False,
) -> Packet:
    """`kernel_key` is given a packet's kernel_object, and `signal_value` a signal's handle.

    `consumed` says that the slot is behind the read index, where it has lost its type but kept its body.
    """
    kind = _kind(raw, consumed)
    if kind is PacketKind.UNWRITTEN:
        return Packet(index, kind)
    wx, wy, wz, gx, gy, gz, kernel_object, handle = _DISPATCH.unpack_from(raw)
    completion = Signal(handle, signal_value(handle)) if handle else None
    if kind is PacketKind.KERNEL:
        return Packet(index, kind, kernel_key(kernel_object), (gx, gy, gz), (wx, wy, wz), (), completion)
    return Packet(index, kind, waits_on=_waits(raw, kind, signal_value), completion=completion)


def _waits(raw: bytes, kind: PacketKind, signal_value: Callable[[int], int | None]) -> tuple[Signal, ...]:
    if kind is PacketKind.BARRIER_VALUE:
        handle, wanted, mask, condition = _BARRIER_VALUE.unpack_from(raw)
        if not handle:
            return ()
        value = signal_value(handle)
        known = value is not None and condition < len(_CONDITIONS)
        return (Signal(handle, value, known and not _CONDITIONS[condition]((value or 0) & mask, wanted)),)
    if kind not in (PacketKind.BARRIER_AND, PacketKind.BARRIER_OR):
        return ()
    values = [(handle, signal_value(handle)) for handle in _BARRIER.unpack_from(raw) if handle]
    released = kind is PacketKind.BARRIER_OR and any(value == 0 for _, value in values)
    return tuple(Signal(handle, value, bool(value) and not released) for handle, value in values)
