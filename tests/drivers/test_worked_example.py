"""The worked example of notebook 03."""

import whywhere as ww
from whywhere.drivers.worked_example import _format_subtraction


def test_worked_example_matches_the_library_and_rounds_consistently():
    study = ww.Study()
    example, task = study.worked_example, study.task
    scores, (name, columns) = study.score(example.rows), next(iter(example.features.items()))
    effects = {name: scores - study.score(example.rows.assign(**example.neutral[columns]))}
    assert "the effects equal those" in example.checked(scores, effects).text
    assert "as whywhere finds" in example.compared(scores[0], study.score(example.redrawn), effects).text
    assert _format_subtraction(task, 0.876, 0.222) == ("88%", "65%", "+23 points")
    assert _format_subtraction(task, 0.9971, 0.3) == ("99.7%", "69.7%", "+30.0 points")
    assert _format_subtraction(task, 0.2, -0.0123) == ("20.0%", "21.2%", "−1.2 points")
