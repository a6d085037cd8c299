"""Decodes AQL packets, the 64-byte commands in a queue's ring."""

import operator
import struct
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from rocterm.model.queues import Packet, PacketKind, Signal
from rocterm.model.records import Records

PACKET_BYTES = 64
SIGNAL_VALUE_AT = 8  # a signal's handle is the address of an amd_signal_t, which holds its value here

VENDOR, INVALID, KERNEL_DISPATCH, BARRIER_AND, AGENT_DISPATCH, BARRIER_OR = range(6)
BARRIER_VALUE_FORMAT = 2  # of a vendor packet

# A slot, read as a kernel dispatch.
PACKET = np.dtype(
    {
        "names": ["type", "workgroup", "grid", "scratch", "lds", "kernel_object", "completion"],
        "formats": ["u1", ("<u2", 3), ("<u4", 3), "<u4", "<u4", "<u8", "<u8"],
        "offsets": [0, 4, 12, 24, 28, 32, 56],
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


def are_dispatches(packets: Records) -> npt.NDArray[np.bool_]:
    """Which written slots hold kernel dispatches. A slot that the GPU has taken has only its body to tell."""
    kind = packets["type"]
    has_body = (packets["workgroup"][:, 0] != 0) & (packets["kernel_object"] != 0)
    found: npt.NDArray[np.bool_] = (kind == KERNEL_DISPATCH) | ((kind == INVALID) & has_body)
    return found


def _kind(raw: bytes, consumed: bool) -> PacketKind:
    if raw[0] == VENDOR and raw[2] == BARRIER_VALUE_FORMAT:
        return PacketKind.BARRIER_VALUE
    if raw[0] != INVALID or not consumed:
        return _KINDS.get(raw[0], PacketKind.OTHER)
    if any(raw[4:6]):
        return PacketKind.KERNEL if any(raw[32:40]) else PacketKind.VENDOR
    # The two plain barriers have the same body, and HIP uses only this one.
    return {0: PacketKind.BARRIER_AND, BARRIER_VALUE_FORMAT: PacketKind.BARRIER_VALUE}.get(
        raw[2], PacketKind.OTHER
    )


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
