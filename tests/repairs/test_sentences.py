import math

import pytest

import whywhere as ww
from whywhere.repairs.sentences import describe_correction, format_loss_pair
from whywhere.scoring.tasks import Binary, Multiclass, Regression
from whywhere.search.rules import Rule


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        (Binary("y", ("0", "1")), {"offset": math.log(2)}, "Multiply the odds by 2"),
        (Binary("y", ("0", "1")), {"slope": -0.5}, "Raise the odds to the power 0.5, then multiply by 1"),
        (Regression("y"), {"offset": -3}, "Subtract 3"),
        (Regression("y"), {"offset": 3, "slope": 0.004}, "Multiply the prediction by 1.004, then add 3"),
        (Multiclass("y", tuple("abc")), {"slope": 1}, "Raise each class's chance to the power 2"),
        (Multiclass("y", tuple("abc")), {"label": "b", "offset": math.log(2)}, "Multiply the chance of b by 2"),
    ],
)
def test_describe_correction_uses_scale_of_link(task, options, expected):
    assert describe_correction(ww.Correction(Rule(), **options), task) == expected


def test_format_loss_pair_adds_digits_until_distinct():
    assert format_loss_pair(0.12341, 0.12349) == ("0.1234", "0.1235")
    assert format_loss_pair(0.12341, 0.12341) == ("0.123", "0.123")
