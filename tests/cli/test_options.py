import pytest

from whywhere.errors import InputError
from whywhere.settings import Settings


def test_settings_parse_text_and_round_trip_through_arguments():
    from whywhere.cli.main import build_parser

    options = {"data": "-odd.csv", "positive": 1, "drop": "a", "stratify": "false", "together": ["g=a,b"], "top": "3"}
    settings = Settings.from_mapping(options | {"missing": ["-999", "bmi=0"], "held-out": True, "where": {"k": "a=b"}})
    assert (settings.positive, settings.drop, settings.stratify, settings.top) == ("1", ("a",), False, 3)
    parsed = vars(build_parser().parse_args(["report", *settings.arguments()]))
    assert Settings(**{name: parsed[name] for name in settings.changed()}) == settings
    with pytest.raises(InputError, match="did you mean 'test_size'"):
        Settings.from_mapping({"test_sise": 0.2})
