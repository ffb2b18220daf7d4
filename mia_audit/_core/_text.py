"""Values as words that are safe to print."""

import unicodedata


def printable(text: object) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in str(text)
    )


def encodable(text: object, encoding: str | None) -> str:
    """Spell out what a stream with a narrow encoding, such as cp1252, could not write."""
    encoding = encoding or "utf-8"
    return str(text).encode(encoding, "backslashreplace").decode(encoding)


def shorten(value: object, limit: int = 60) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"
