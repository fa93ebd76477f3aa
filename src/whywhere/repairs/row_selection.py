"""The rows and columns from which a study fits its repair."""

from dataclasses import replace

from whywhere.data.roles import Roles
from whywhere.display.base import Absent
from whywhere.repairs.results import Repair
from whywhere.scoring.rows import ScoredRows
from whywhere.settings import Settings

MAX_REPAIR_ROW_COUNT = 50_000
MAX_REPAIR_CELL_COUNT = 1_000_000  # a wide table is sampled further, down to a fifth of the rows above


def list_adjustable_features(roles: Roles) -> list[str]:
    """Return the columns by which a score may be adjusted: the model's inputs that are not protected."""
    return [name for name in roles.features if name in roles.inputs and name not in roles.protected]


def select_repair_rows(rows: ScoredRows, roles: Roles, *, is_in_sample: bool, seed: int) -> ScoredRows | Absent:
    """Return a sample of `rows` with only the adjustable features. `is_in_sample`: the model was trained on them."""
    names = list_adjustable_features(roles)
    if is_in_sample:
        return Absent("No repair was tried: the model was trained on these rows, so its errors on them would mislead.")
    if not rows.task.has_scores:
        return Absent("A repair needs probabilities, and these predictions are classes.")
    if not names:
        return Absent("No repair was tried: the model reads no column by which its scores may be adjusted.")
    max_rows = min(MAX_REPAIR_ROW_COUNT, max(MAX_REPAIR_CELL_COUNT // len(names), MAX_REPAIR_ROW_COUNT // 5))
    return replace(rows, features=rows.features[names]).sample(max_rows, seed)


def fit_repair(rows: ScoredRows | Absent, settings: Settings) -> Repair | Absent:
    """Run `repair` on `rows` with the options in `settings`. An `Absent` is returned unchanged."""
    from whywhere.repairs.fit import repair  # loads numba

    if isinstance(rows, Absent):
        return rows
    return repair(
        rows.features,
        rows.outcomes,
        rows.predictions,
        weights=rows.weights,
        groups=rows.groups,
        rules_only=settings.rules_only,
        alpha=settings.alpha,
        task=rows.task,
        seed=settings.seed,
    )
