import pytest


@pytest.fixture(autouse=True)
def full_colour(monkeypatch):
    """The screen looks the same whatever terminal runs the tests."""
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
