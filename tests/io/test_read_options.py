"""Validation of ReadOptions."""

import pytest

from whywhere.errors import InputError, use_flag_names
from whywhere.read_options import ReadOptions

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize(
    "options", [{"sep": "ab"}, {"decimal": ";"}, {"header_row": -1}, {"date_order": "ymd"}, {"missing": ["bmi="]}]
)
@use_flag_names()
def test_read_options_error_names_flag(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        ReadOptions(**options)
