import pytest

from powermemo_gui import InputError
from powermemo_gui.core.units import format_elapsed_time, format_si, parse_number


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.01234, "W", "12.34 mW"),
        (0.99996, "J", "1.000 J"),
        (-2.5e-6, "A", "-2.500 µA"),
        (0, "J", "0 J"),
        (86_400, "s", "86400 s"),
        (12_345, "J", "12.35 kJ"),
    ],
)
def test_format_si_selects_prefix(value, unit, text):
    assert format_si(value, unit) == text


def test_elapsed_time_has_hours_only_when_needed():
    assert [format_elapsed_time(value) for value in (0, 59.99, 3725.5)] == ["0:00.0", "0:59.9", "1:02:05.5"]


def test_parse_number_accepts_point_or_comma():
    assert [parse_number(value, "x") for value in (" 2,5", "1e-3", "0,125", "")] == [2.5, 0.001, 0.125, None]


@pytest.mark.parametrize("text", ["1,000", "10 s", "nan", "inf"])
def test_parse_number_rejects_ambiguous_or_non_finite_text(text):
    with pytest.raises(InputError, match=f"Duration: '{text}'"):
        parse_number(text, "Duration")
