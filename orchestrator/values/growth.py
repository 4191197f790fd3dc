"""Long stored values that grow at their end, as a list does that is added to."""

LONG = 2000
"""A shorter text is always handled whole."""

_CLOSING = 64


def head(text: str) -> str:
    """What is likely to stay when more is added: all but its closing brackets. Empty for a short text."""
    return text[:-_CLOSING] if len(text) >= LONG else ""
