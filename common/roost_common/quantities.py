"""Kubernetes quantities: `100Ki`, `1.5Gi`, `1G`, `1e9`."""

import math
import re
from fractions import Fraction

_UNITS: dict[str, Fraction] = {
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", start=1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
}
# The bounds on digits keep the arithmetic small: `1e999999999` would otherwise fill the memory.
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]{1,64}(?:\.[0-9]{0,64})?|\.[0-9]{1,64}))"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,3})|(?P<unit>[ A-Za-z]{0,4}))"
)
_LARGEST = 2**63 - 1


def parse_quantity(text: str) -> int:
    """The bytes that `text` stands for, rounded up. Raises ValueError with a message for the user."""
    shown = repr(text if len(text) <= 40 else text[:40] + "...")
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{shown} is not a quantity: write a number and a unit, such as 500Mi, 1.5Gi or 2G")
    unit = match["unit"] or ""
    if unit not in _UNITS:
        raise ValueError(f"{shown} is not a quantity: {_advice(match['number'], unit)}")
    amount = Fraction(match["number"]) * _UNITS[unit] * Fraction(10) ** int(match["exponent"] or 0)
    if amount < 0:
        raise ValueError(f"{shown} is negative")
    if amount > _LARGEST:
        raise ValueError(f"{shown} is too large")
    return math.ceil(amount)


def format_quantity(amount: int) -> str:
    """The shortest whole quantity that is exactly `amount` bytes."""
    exact = (f"{amount // factor}{unit}" for unit, factor in _UNITS.items() if factor >= 1 and amount % factor == 0)
    return min(exact, key=len)


def _advice(number: str, unit: str) -> str:
    letter = unit.strip()[:1].upper()
    if f"{letter}i" in _UNITS:
        return f"write {number}{letter}i (powers of 1024) or {number}{letter.replace('K', 'k')} (powers of 1000)"
    return "the units are Ki, Mi, Gi, Ti, k, M, G and T, or none for bytes"
