"""Makes text from a target or a file safe to show. Sources call this once, where the text comes in."""


def printable(raw: str | bytes) -> str:
    """Spells out control characters and stray bytes, so that different names stay different."""
    text = raw.decode(errors="backslashreplace") if isinstance(raw, bytes) else raw
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
