import pytest

from whywhere import formatting


@pytest.mark.parametrize(
    ("fraction", "text"), [(0, "0%"), (0.5, "50%"), (0.031, "3.1%"), (0.9996, "99.96%"), (1e-9, "under 0.01%")]
)
def test_format_percent_never_rounds_to_zero_or_one(fraction, text):
    assert formatting.format_percent(fraction) == text
