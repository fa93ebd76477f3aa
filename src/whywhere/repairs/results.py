"""The result of a repair: its application, serialisation, description and recommendation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from whywhere import formatting
from whywhere.display.base import Absent, Charted
from whywhere.display.html import render_fragment
from whywhere.display.section import Action
from whywhere.errors import InputError, format_names
from whywhere.io.frame_conversion import to_named_frame
from whywhere.repairs.boosting import BoostedStage
from whywhere.repairs.charts import draw_gain_fractions
from whywhere.repairs.corrections import Correction, compute_margin_shifts
from whywhere.repairs.sentences import describe_correction, format_loss_fraction, format_loss_pair
from whywhere.repairs.sql import build_repair_sql
from whywhere.scoring.array_inputs import to_finite_array, to_task_predictions
from whywhere.scoring.tasks import Task, load_task
from whywhere.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_FLAG_RATE_RATIO = 0.75  # the smaller flag rate over the larger; below it, the threshold needs attention
MIN_RELATIVE_GAIN = 0.01  # the fraction of the loss that a repair must remove to be recommended


@dataclass(frozen=True)
class RepairEvaluation:
    """The cross-validated gain of a repair. The search and the fit are both repeated in each fold."""

    loss: float  # the unrepaired mean log loss, squared error, deviance or pinball loss
    gain: float = 0.0  # the decrease in `loss`
    interval: tuple[float, float] = (0.0, 0.0)  # 95% confidence interval of `gain`
    row_count: int = 0  # of the holdout rows
    gain_fractions: tuple[float, ...] = ()  # of each rule, then of the boosted stage
    flag_rates: tuple[float, ...] = ()  # binary only: the fraction of rows predicted positive, before and after


@dataclass(frozen=True, eq=False)
class Repair(Charted):
    """Corrections to a model's predictions, and their gain. It is false if no correction is significant.

    >>> table = ww.pima()
    >>> fix = ww.repair(table[["glucose"]], table["outcome"], [0.35] * 768, rules_only=True)
    >>> bool(fix), fix.gain > 0, fix.sql("score").count("CASE") > 0
    (True, True, True)
    """

    task: Task
    rows: int  # the number of rows searched
    make_trial: Callable[[], RepairEvaluation]
    rules: tuple[Correction, ...] = ()  # by decreasing gain
    boosted: BoostedStage | None = None
    rules_only: bool = False  # no boosted stage was tried
    barred: tuple[str, ...] = ()  # the columns that it was not allowed to read
    column_types: Mapping[str, str] = field(default_factory=dict)  # of the columns in the rules, for SQL

    def __bool__(self) -> bool:
        return bool(self.rules or self.boosted)

    def __repr__(self) -> str:
        stage = f", {self.boosted.round_count} boosted rounds" if self.boosted else ""
        return f"<Repair: {len(self.rules)} rules{stage}>"

    @cached_property
    def trial(self) -> RepairEvaluation:
        """The cross-validation of the gain. It is computed on first use, and takes about as long as the repair."""
        return self.make_trial()

    @property
    def gain(self) -> float:
        """The cross-validated decrease in mean log loss, squared error, deviance or pinball loss."""
        return self.trial.gain

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the gain."""
        return self.trial.interval

    @property
    def worth_having(self) -> bool:
        """Whether the gain is significant, and at least 1% of the loss."""
        return self.interval[0] > 0 and self.gain >= MIN_RELATIVE_GAIN * self.trial.loss

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that it reads."""
        names = [name for correction in self.rules for name in correction.definition.features]
        return tuple(dict.fromkeys(names + (self.boosted.features if self.boosted else [])))

    def predict(self, features: Any, predicted: Any, *, rules_only: bool = False) -> Array:
        """Return the repaired predictions, in the shape of `predicted`. Rows without a correction are unchanged."""
        frame = to_named_frame(features)
        values = to_finite_array("predicted", predicted, len(frame))
        if not self:
            return values.copy()
        predictions = to_task_predictions(self.task, "predicted", values)
        shifts = compute_margin_shifts(self.rules, self.task, frame, predictions)
        if self.boosted and not rules_only:
            if missing_names := [name for name in self.boosted.features if name not in frame.columns]:
                raise InputError(
                    f"`features` has no column {format_names(missing_names)}; add it, because the repair reads it"
                )
            shifts += self.boosted.compute_margin_shifts(self.task, frame, predictions)
        repaired = self.task.shift_margins(predictions, shifts)
        return repaired if repaired.ndim == values.ndim else self.task.to_probability_table(repaired)

    def sql(self, predicted: str | Sequence[str] = "prediction", *, label: object = None) -> str:
        """Return the rules as one SQL expression for DuckDB, equivalent to `predict(..., rules_only=True)`.

        `predicted` names the column of the model's predictions. For a multiclass task it names one column a class,
        in class order, and the expression is for the probability of `label`.
        """
        names = [predicted] if isinstance(predicted, str) else list(predicted)
        labels = self.task.column_labels
        label = None if label is None else str(label)
        if len(names) != len(labels) or label not in labels:
            several = f"one column for each of {format_names(labels)}, and one of them as `label`"
            raise InputError(
                f"got predicted={names} and label={label!r}; to write this repair as SQL, "
                f"name {several if len(labels) > 1 else 'one column only'}"
            )
        return build_repair_sql(self.rules, self.task, self.column_types, names, labels.index(label))

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each rule, and one for the boosted stage. `share` is its fraction of the gain."""
        records = [correction.to_json() for correction in self.rules]
        if self.boosted:
            records.append({"rule": "boosted stage", "rows": self.rows})
        table = pd.DataFrame(records, columns=["rule", "label", "rows", "offset", "slope"]).assign(
            share=self.trial.gain_fractions
        )
        return table if len(self.task.column_labels) > 1 else table.drop(columns="label")

    def to_json(self) -> dict[str, Any]:
        """Return the whole repair as plain lists and dicts."""
        return {
            "loss": self.trial.loss,
            "gain": self.trial.gain,
            "interval": self.trial.interval,
            "judged": self.trial.row_count,
            "shares": self.trial.gain_fractions,
            "flagged": self.trial.flag_rates,
            "task": self.task.to_json(),
            "rules": [correction.to_json() for correction in self.rules],
            "boosted": self.boosted.to_json() if self.boosted else None,
            "rows": self.rows,
            "rules_only": self.rules_only,
            "barred": self.barred,
            "column_types": self.column_types,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load the output of `to_json`."""
        return cls(
            task=load_task(saved["task"]),
            rows=saved["rows"],
            make_trial=partial(
                RepairEvaluation,
                loss=saved["loss"],
                gain=saved["gain"],
                interval=tuple(saved["interval"]),
                row_count=saved["judged"],
                gain_fractions=tuple(saved["shares"]),
                flag_rates=tuple(saved["flagged"]),
            ),
            rules=tuple(map(Correction.from_json, saved["rules"])),
            boosted=BoostedStage.from_json(saved["boosted"]) if saved["boosted"] else None,
            rules_only=saved["rules_only"],
            barred=tuple(saved["barred"]),
            column_types=saved["column_types"],
        )

    def _repr_html_(self) -> str:
        return render_fragment(
            "repairs/templates/repair.html",
            result=self,
            describe_components=describe_components,
            describe_correction=describe_correction,
            describe_flag_rates=describe_flag_rates,
            describe_gain=describe_gain,
            format_loss_pair=format_loss_pair,
        )

    def _draw(self, ax: Axes) -> None:
        draw_gain_fractions(ax, list(self.to_frame()["rule"]), self.trial.gain_fractions)


def describe_gain(repair: Repair) -> str:
    """Return the relative gain of `repair` and its interval as a sentence."""
    if not repair:
        return "No repair helps: no correction of its scores gains more than chance explains."
    if repair.interval[0] <= 0:
        return "A repair was found, but rows that had no part in it do not confirm a gain."
    low, high = (format_loss_fraction(min(bound / repair.trial.loss, 1)) for bound in repair.interval)
    gain = format_loss_fraction(repair.gain / repair.trial.loss)
    subject = "A repair" if repair.worth_having else "It has little room left: a repair"
    return f"{subject} lowers its {repair.task.proper_loss_name} by {gain} (95% interval {low} to {high})."


def describe_components(repair: Repair) -> str:
    """Return a phrase such as "a recalibration, 2 rules and a small boosted stage"."""
    local_count = sum(bool(correction.definition.conditions) for correction in repair.rules)
    components = {
        "a recalibration": local_count < len(repair.rules),
        formatting.format_count(local_count, "rule"): local_count > 0,
        "a small boosted stage": repair.boosted is not None,
    }
    return formatting.format_list(name for name, is_present in components.items() if is_present)


def describe_flag_rates(repair: Repair) -> str:
    """Return a sentence if the flag rates before and after `repair` differ beyond `MIN_FLAG_RATE_RATIO`, else ""."""
    rates = repair.trial.flag_rates
    if not rates or min(rates) >= MIN_FLAG_RATE_RATIO * max(rates):
        return ""
    before, after = map(formatting.format_percent, rates)
    advice = "" if repair.task.cost_ratio else ", so choose the threshold again (--cost-ratio or --threshold)"
    return f"At the same threshold it flags {after} of rows, not {before}{advice}."


def describe_repair_caution(repair: Repair) -> str:
    """Return a caution for applying `repair`, or "" if its gain is significant and its flag rate is similar."""
    if repair.interval[0] <= 0:
        return "Rows that had no part in this repair did not confirm that it helps."
    flag_rates = describe_flag_rates(repair)
    return f"The repair changes many decisions. {flag_rates}" if flag_rates else ""


def recommend_repair(repair: Repair | Absent) -> list[Action]:
    """Return the action to apply `repair` if `repair.worth_having`, else no action."""
    if isinstance(repair, Absent) or not repair.worth_having:
        return []
    gain = format_loss_fraction(repair.gain / repair.trial.loss)
    usage = f"{describe_flag_rates(repair)} The explain command can apply it (--repaired).".strip()
    text = (
        f"Apply the repair, which is {describe_components(repair)}: "
        f"on rows that had no part in it, the {repair.task.proper_loss_name} fell by {gain}. {usage}"
    )
    return [Action(text, "ww-repair")]
