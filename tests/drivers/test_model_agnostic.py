"""Drivers by repeated prediction."""

import whywhere as ww
from tests.support.driver_models import make_mixed_table
from whywhere.drivers.background import MAX_BACKGROUND_SIZE, MAX_NUMERIC_BACKGROUND_SIZE


def test_attribute_by_prediction_has_a_bounded_prediction_count():
    frame, _ = make_mixed_table()
    row_counts = []

    def predict_score(rows):
        row_counts.append(len(rows))
        return rows.b

    ww.attribute(predict_score, frame, reference=frame)
    assert sum(row_counts) <= len(frame) * (1 + 3 * MAX_NUMERIC_BACKGROUND_SIZE + 2 * MAX_BACKGROUND_SIZE)
