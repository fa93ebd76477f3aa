"""Truncation of chart labels."""

from whywhere import formatting
from whywhere.display.figures import measure_text_width, truncate_label, truncate_labels


def test_truncate_label_keeps_value_and_width():
    assert truncate_label(f"{'long name ' * 9} = 42", 30).endswith("… = 42")
    assert measure_text_width(label := truncate_label("東京" * 30, 30)) <= 30
    assert len(label) < 20


def test_truncate_labels_keeps_labels_distinct():
    names = [f"number_of_times_the_customer_was_{days}_days_past_due_in_the_last_twelve_months" for days in (30, 60)]
    first, second = truncate_labels(names, [30, 30])
    assert first != second
    assert max(measure_text_width(first), measure_text_width(second)) <= 30
    assert formatting.shorten(f"{'a' * 70}_min") != formatting.shorten(f"{'a' * 70}_max")
