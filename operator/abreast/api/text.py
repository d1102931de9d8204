"""Small helpers for wording messages."""

import math
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_MAX_LENGTH = 1000  # the most that an event may hold is 1024 bytes


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def number(value: float) -> str:
    """Three significant digits or more, and no exponent: 5,012, 12.5, 0.0025."""
    decimals = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{value:,.0f}"


def agree(number: int, singular: str, plural: str) -> str:
    """Return the number followed by the singular or the plural form, whichever agrees with it."""
    return f"{number} {singular if number == 1 else plural}"


def first_few(items: Sequence[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")


def singular(phrase: str) -> str:
    """Turn a phrase about several nodes, such as "lack memory", into its singular: "lacks memory"."""
    verb, space, rest = phrase.partition(" ")
    irregular = {"have": "has", "are": "is", "don't": "doesn't", "can't": "can't", "would": "would"}
    return irregular.get(verb, f"{verb}s") + space + rest


def one_line(text: str) -> str:
    """Sanitize and truncate user-supplied text, so it can't break a line, control a terminal or overflow a field."""
    printable = text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
    line = " ".join(printable.split())
    encoded = line.encode()
    return line if len(encoded) <= _MAX_LENGTH else encoded[: _MAX_LENGTH - 3].decode(errors="ignore") + "..."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a message suffix that suggests the closest known word, or "" if none is close."""
    spelt = {each.lower(): each for each in known}
    return "".join(f"; did you mean {spelt[each]}?" for each in get_close_matches(word.lower(), spelt, n=1, cutoff=0.7))


def duration(seconds: float) -> str:
    """The two largest units, as kubectl prints an age: 45s, 3h20m, 2d4h."""
    left, parts = max(round(seconds), 0), list[str]()
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        number, left = divmod(left, size)
        if number or parts:
            parts.append(f"{number}{unit}" * bool(number))
    return "".join(parts[:2]) or "0s"
