"""A file's bytes as text."""

import re

from orchestrator.errors import WorkflowDataError

# A byte-order mark decides first. Text in Windows-1252 is next to never valid UTF-8, so the order settles the rest.
_UNMARKED = ("utf-8", "windows-1252")
FENCE = re.compile(r"(`{3,}|~{3,})[ \w]*")


def decoded(data: bytes, notes: list[str]) -> str:
    from bs4 import UnicodeDammit  # slow to import

    result = UnicodeDammit(data, user_encodings=_UNMARKED)
    text, encoding = result.unicode_markup or "", result.original_encoding or ""
    if not text.strip():
        raise WorkflowDataError("it is empty. Save or export it again.")
    if result.contains_replacement_characters or "\0" in text or not encoding.startswith(("utf-", *_UNMARKED)):
        raise WorkflowDataError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8 (in Excel: CSV UTF-8)."
        )
    if encoding == "windows-1252":
        notes.append("The text is not UTF-8, and is read as Windows-1252. If letters look wrong, save it as UTF-8.")
    return text


def unfenced(text: str) -> str:
    """Without a Markdown fence around the whole. Its lines stay, blank, so that rows keep their numbers."""
    inner = text.strip()
    opening = FENCE.match(inner)
    if opening and inner.startswith(("\r", "\n"), opening.end()) and inner.endswith(opening[1]):
        return text[: text.index(opening[0])] + inner[opening.end() :].rstrip(opening[1][0])
    return text
