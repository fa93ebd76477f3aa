import pytest

from whywhere.scoring.labels import find_affirmative_label


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("0", "1"), "1"),
        (("0.0", "1.0"), "1.0"),
        (("False", "True"), "True"),
        (("YES", "no"), "YES"),
        (("1", "2"), None),
        (("00", "01"), None),
        (("+1", "-1"), None),
    ],
)
def test_find_affirmative_label_ignores_case_but_not_number_notation(classes, expected):
    assert find_affirmative_label(classes) == expected
