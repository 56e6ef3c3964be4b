import contextlib
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_common.quantities import format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("0", 0),
        ("100Ki", 102_400),
        ("1.5Gi", 1_610_612_736),
        ("1G", 10**9),
        ("1e9", 10**9),
        ("12E+3", 12_000),
        ("1E", 10**18),
        ("1Ei", 2**60),
        (".5k", 500),
        ("+5.", 5),
        ("010", 10),
        ("1500m", 2),
        ("1n", 1),
        ("0.1Ki", 103),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_a_quantity_is_its_bytes_rounded_up(text, amount):
    assert parse_quantity(text) == amount


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2GB", r"write 2Gi \(powers of 1024\) or 2G"),
        ("1 Gi", "write 1Gi"),
        ("1K", "or 1k"),
        ("", "not a quantity"),
        ("1,5Gi", "not a quantity"),
        ("1e3Mi", "not a quantity"),
        ("\N{ARABIC-INDIC DIGIT THREE}", "not a quantity"),
        ("-1Gi", "negative"),
        ("8Ei", "too large"),
        ("1e999999999999", "not a quantity"),
    ],
)
def test_a_bad_quantity_says_what_is_wrong(text, message):
    with pytest.raises(ValueError, match=message):
        parse_quantity(text)


@given(st.integers(0, 2**63 - 1) | st.builds(lambda n, power: n * 2**power, st.integers(0, 1000), st.integers(0, 50)))
def test_any_amount_survives_being_written_and_read(amount):
    assert parse_quantity(format_quantity(amount)) == amount


@given(st.integers(0, 10**6), st.integers(0, 999), st.sampled_from([("Mi", 2**20), ("k", 1000), ("e2", 100), ("", 1)]))
def test_fractions_are_exact(whole, thousandths, unit):
    exact = (whole + Fraction(thousandths, 1000)) * unit[1]
    assert parse_quantity(f"{whole}.{thousandths:03}{unit[0]}") == math.ceil(exact)


@given(st.text() | st.text("0123456789.+-eEKMGikm "))
def test_any_text_is_an_amount_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert 0 <= parse_quantity(text) < 2**63
