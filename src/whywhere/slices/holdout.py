"""The holdout split of the searched rows, for remedy trials and conformal intervals."""

from whywhere.scoring.rows import Rows
from whywhere.stats.arrays import BoolArray
from whywhere.stats.sampling import sample_group_mask


def select_holdout_mask(rows: Rows, fraction: float, seed: int) -> BoolArray:
    """Return a mask of the test rows among `rows` or, if all are test rows, of a random `fraction` of the groups."""
    if rows.tested is None or rows.tested.all():
        return sample_group_mask(rows.group_numbers, fraction, seed)
    return rows.tested
