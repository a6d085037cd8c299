"""The command channel."""

import random

import pytest

from rocterm.model.errors import RoctermError
from rocterm.native.channel import Channel
from rocterm.native.ring import Ring, native
from rocterm.process.handle import Process


@pytest.fixture
def writer(start_writer):
    return start_writer()


@pytest.fixture
def new_ring(writer, cleanup):
    return lambda: cleanup.enter_context(Ring.find(cleanup.enter_context(Process(writer.pid))))


def test_requests_are_answered_in_order(new_ring):
    largest = random.Random(1).randbytes(native().RING_MESSAGE_BYTES)
    with Channel(new_ring()) as channel:
        assert channel.receive(0) is None
        for kind, request in enumerate([b"abc", b"", largest]):
            channel.send(kind, request)
        assert [channel.receive(60) for _ in range(3)] == [(1, b"cba"), (2, b""), (3, largest[::-1])]
        with pytest.raises(ValueError, match="too long"):
            channel.send(0, largest + b"!")


def test_one_viewer_holds_it_and_the_next_gets_none_of_its_replies(new_ring, writer):
    first, second = new_ring(), new_ring()
    with Channel(first) as channel:
        channel.send(1, b"for the first")
        first.set_tracing(False)  # which waits for a tick
        with pytest.raises(RoctermError, match="busy with another request"):
            Channel(second)
    assert writer.stdout.readline() == "over\n"
    with Channel(second) as channel:
        channel.send(5, b"xy")
        assert channel.receive(60) == (6, b"yx")


def test_the_writer_hears_when_the_viewer_falls_silent(new_ring, writer, monkeypatch):
    ring = new_ring()
    channel = Channel(ring)
    monkeypatch.setattr(ring, "beat", lambda: None)
    ring.set_tracing(False)
    assert writer.stdout.readline() == "over\n"
    with pytest.raises(RoctermError, match="gave up the request"):
        channel.receive(60)


def test_the_viewer_hears_when_the_process_ends(new_ring, writer):
    with Channel(new_ring()) as channel:
        writer.kill()
        with pytest.raises(RoctermError, match="has ended"):
            channel.receive(60)


def test_there_is_a_limit_to_viewers(new_ring):
    rings = [new_ring() for _ in range(native().RING_VIEWERS)]
    with pytest.raises(RoctermError, match="already has 16 viewers"):
        new_ring()
    rings[3].close()
    assert not new_ring().ended
