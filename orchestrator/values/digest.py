"""Compact JSON and short digests, the raw material of every stored id."""

import base64
import binascii
import hashlib
import json
import sys

dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def too_many_digits() -> str:
    """Why `dumps` raises a `ValueError`."""
    return f"it holds an integer of more than {sys.get_int_max_str_digits():,} digits. Use a Decimal or text"


def digest(*parts: str) -> str:
    """96 bits, as 16 characters that are safe in a URL."""
    data = "\x1f".join(parts).encode("utf-8", "surrogatepass")
    return binascii.b2a_base64(hashlib.blake2b(data, digest_size=12).digest()).translate(_URL_SAFE, b"\n").decode()


def name_digest(text: str) -> str:
    """80 bits, as 16 lower-case letters and digits, for ids that people copy."""
    data = text.encode("utf-8", "surrogatepass")
    return base64.b32encode(hashlib.blake2b(data, digest_size=10).digest()).decode().lower()
