"""The stages of an analysis in dependency order. This module only passes results between them and caches them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.comparison.champion import annotate_comparison, compare_paired_rows, create_champion, pair_test_rows
from whywhere.comparison.results import Comparison
from whywhere.data.arguments import resolve_arguments
from whywhere.data.dataset import Dataset
from whywhere.data.overview import Overview, build_overview
from whywhere.data.privacy import list_hidden_inputs
from whywhere.data.quality_cautions import check_near_perfect_score
from whywhere.data.sources import Source
from whywhere.data.split import apply_split, split_rows
from whywhere.data.splitters import Split
from whywhere.diagnosis.causes import DiagnosisInputs
from whywhere.diagnosis.results import DiagnosedSlices, diagnose_slices
from whywhere.directions.design import Design, build_design
from whywhere.directions.glm import fit_glm
from whywhere.directions.results import Directions, Glm
from whywhere.directions.sign_agreement import check_directions
from whywhere.display.base import Absent
from whywhere.drift.train_test import check_train_test_shift
from whywhere.drivers.crosscheck import CrossCheck, run_sampled_cross_check
from whywhere.drivers.examples import Examples, build_examples
from whywhere.drivers.explainer import ClassEffects, Explainer, parse_neutral_values, resolve_feature_groups
from whywhere.drivers.results import Drivers
from whywhere.drivers.tables import encode_driver_tables
from whywhere.drivers.worked_example import WorkedExample, build_worked_example
from whywhere.errors import InputError
from whywhere.hpd.results import HpdScan
from whywhere.io.writers import CsvChunk
from whywhere.models.adapters.registry import as_model
from whywhere.models.base import Model
from whywhere.models.input_mismatch import detect_input_mismatch
from whywhere.models.learning_curve import Learning
from whywhere.models.scorer import Scorer
from whywhere.models.temporal_validation import check_latest_rows
from whywhere.models.user_model import (
    describe_training_overlap,
    infer_scorer,
    infer_training_row_count,
    load_user_model,
    read_dataset,
)
from whywhere.progress import log_progress
from whywhere.repairs.results import Repair
from whywhere.repairs.row_selection import fit_repair, list_adjustable_features, select_repair_rows
from whywhere.scoring.group_metrics import Groups, compare_groups
from whywhere.scoring.measure_selection import adapt_measure_to_predictions, select_measure
from whywhere.scoring.performance import Performance, evaluate_performance
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.task_inference import validate_task_options
from whywhere.scoring.tasks import Task
from whywhere.scoring.threshold import select_threshold
from whywhere.scoring.threshold_metrics import Decisions, evaluate_thresholds
from whywhere.search.results import Slices
from whywhere.settings import Settings, resolve_setting_name
from whywhere.slices.conformal import Ranges, fit_conformal_ranges
from whywhere.slices.review import Review, evaluate_review
from whywhere.slices.search_rows import (
    SearchRows,
    scan_hpd_bands,
    search_blind_spots,
    search_weak_slices,
    select_search_rows,
)
from whywhere.stages import Staged, stage
from whywhere.stats.arrays import Array

if TYPE_CHECKING:
    from whywhere.models.training import Fit

Names = str | Sequence[str]

MAX_TRAINING_SAMPLE_ROWS = 50_000
NO_MODEL = Absent("This needs the model itself, and only its predictions were given.")
IN_SAMPLE = Absent(
    "The model appears to have learnt from these rows, and its errors there say little about where it is weak. "
    "If it never saw them, say so with --held-out."
)
NO_CHAMPION = Absent("There is no other model to compare with; name one with --against.")
NO_ROWS = Absent("Individual rows were left out of this report on request.")


def _validate_keywords[**Arguments](init: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Wrap `init` so that an unknown keyword raises InputError with the nearest option name."""

    @wraps(init)
    def call_init(*arguments: Any, **keywords: Any) -> None:
        init(*arguments, **{resolve_setting_name(name): value for name, value in keywords.items()})

    return call_init


class BaseStudy(Staged):
    """The stages of an analysis. `runs.study.Study` documents the parameters, and adds the report."""

    @_validate_keywords
    def __init__(
        self,
        data: Any = None,
        target: Any = None,
        *,
        test: Any = None,
        model: Any = None,
        prediction: Any = None,
        id: str | None = None,
        drop: Names = (),
        keep: Names = (),
        where: Mapping[str, Any] | None = None,
        weight: str | None = None,
        exposure: str | None = None,
        by: Names = (),
        protected: Names = (),
        task: Literal["binary", "multiclass", "regression"] | None = None,
        positive: Any = None,
        threshold: float | None = None,
        measure: str | None = None,
        quantile: float | None = None,
        cost_ratio: float | None = None,
        encoding: str | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        header_row: int | None = None,
        sheet: str | int | None = None,
        date_order: Literal["dmy", "mdy"] | None = None,
        missing: Any = (),
        test_size: float = Settings.test_size,
        group: str | None = None,
        time: str | None = None,
        stratify: bool = Settings.stratify,
        seed: int = Settings.seed,
        trust_pickle: bool = Settings.trust_pickle,
        allow_version_mismatch: bool = Settings.allow_version_mismatch,
        against: Any = None,
        held_out: bool = Settings.held_out,
        recipe: Literal["default", "reference", "plain"] = Settings.recipe,
        xgboost: Mapping[str, Any] | None = None,
        top: int = Settings.top,
        neutral: Literal["average", "mean", "median"] | None = Settings.neutral,
        neutral_value: Mapping[str, Any] | None = None,
        together: Mapping[str, Sequence[str]] | Literal["none"] | None = None,
        alpha: float = Settings.alpha,
        errors: Literal["all", "false-positives", "false-negatives"] = Settings.errors,
        method: Literal["scan", "freaai"] = Settings.method,
        rules_only: bool = Settings.rules_only,
        hpd_start: float = Settings.hpd_start,
        hpd_stop: float = Settings.hpd_stop,
        hpd_step: float = Settings.hpd_step,
        hpd_gain: float = Settings.hpd_gain,
        title: str | None = None,
        rows: bool = Settings.rows,
        scheduler: None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        self._inputs = resolve_arguments(arguments)
        if scheduler:
            raise InputError("a Study works in memory; use `whywhere report` on a cluster, or Dask with find_slices")
        super().__init__()
        self._settings = self._inputs.settings

    @property
    def settings(self) -> Settings:
        """The validated options. They are immutable; create another study to change them."""
        return self._settings

    # The data

    @stage
    def data(self) -> Source:
        """The table, or its file."""
        return self._inputs.data

    @stage
    def test(self) -> Source | None:
        """The separate test table or its file, if there is one."""
        return self._inputs.test

    @stage
    def supplied_model(self) -> Model | None:
        """The model passed as `model`, if any."""
        return load_user_model(self._inputs.model, self.data, self.settings)

    @stage
    def dataset(self) -> Dataset:
        """The usable rows, typed, with the task and each column's role."""
        return read_dataset(self.data, self.settings, test=self.test, model=self.supplied_model)

    @stage
    def split(self) -> Split:
        """The indices of the training rows and of the test rows."""
        return split_rows(
            self.dataset,
            test_size=self.settings.test_size,
            seed=self.settings.seed,
            stratify=self.settings.stratify,
            held_out=self.settings.held_out,
        )

    @stage
    def _rows(self) -> Rows:
        """All usable rows. Every later stage reads them, so data-dependent options are validated here."""
        rows = apply_split(self.dataset, self.split)
        objective = getattr(self.supplied_model, "objective", None)
        rows = replace(rows, task=select_measure(rows, self.settings, objective, self.dataset.roles.exposure))
        validate_task_options(rows.task, self.settings.threshold, self.settings.errors)
        resolve_feature_groups(self.settings, rows.inputs)
        parse_neutral_values(self.settings, rows.inputs)
        if self.settings.xgboost and not self.dataset.has_user_model:
            from whywhere.models.training import validate_parameters

            validate_parameters(rows, self.settings)
        return rows

    @stage
    def champion(self) -> BaseStudy | None:
        """A study of the model named in `against`, with the same test rows."""
        return create_champion(self, self._inputs.against, self._create_study)

    @stage
    def training_rows(self) -> Rows:
        """The training rows; empty if a supplied model came without them."""
        return self._rows.take(self.split.train)

    @stage
    def overview(self) -> Overview:
        """The table's columns, the rows and columns that were dropped, and any target leakage."""
        self.validate()
        log_progress("Checking the columns")
        return build_overview(self.dataset, self.split, self.settings.seed)

    @stage
    def design(self) -> Design:
        """The GLM's design matrix, from the training rows or, if there are none, from all rows."""
        rows = self.training_rows or self._rows
        input_names = [name for name in rows.features if name in self.dataset.roles.inputs]
        return build_design(replace(rows, features=rows.features[input_names]), self.settings.seed)

    # The model

    @stage
    def _external_model(self) -> Model | None:
        return self.supplied_model

    @stage
    def fit(self) -> "Fit | None":
        """The default XGBoost fit; None with a supplied model or predictions."""
        if not self.fits_model:
            return None
        from whywhere.models.training import Recipe, fit_xgboost

        return fit_xgboost(self.training_rows, Recipe().overridden_by(self.settings))

    @property
    def model(self) -> Model | None:
        """The evaluated model. Assign any fitted model or function to replace it."""
        return self.fit.model if self.fit else self._external_model

    @model.setter
    def model(self, fitted: Any) -> None:
        if not self.has_model:
            raise InputError("cannot assign a model to a study that was created with --prediction")
        self._external_model = as_model(fitted)

    @property
    def has_model(self) -> bool:
        """Whether there is a model, and not only saved predictions."""
        return not self.settings.prediction

    @property
    def fits_model(self) -> bool:
        """Whether the model is the default XGBoost fit."""
        return self.has_model and self._external_model is None

    @stage
    def scorer(self) -> Scorer | None:
        """The model, with its outputs matched to the classes."""
        if self.model is None:
            return None
        if self.fit or self.model is self.supplied_model:
            return Scorer.from_model(self.model, self._rows.task)
        return infer_scorer(self.model, self.training_rows or self._rows)

    @stage
    def test_rows(self) -> ScoredRows:
        """The test rows, with the model's predictions."""
        rows = self._rows.take(self.split.test)
        if self.scorer:
            task, predictions = self.scorer.task, self.scorer.predict(rows.inputs)
        else:
            task, predictions = rows.task, self.dataset.predictions_at(self.split.test)
        task = adapt_measure_to_predictions(task, predictions, self.settings)
        return select_threshold(rows.scored(predictions, task), self.training_rows or self._rows, self.settings)

    @property
    def task(self) -> Task:
        """The prediction task, with its classes and threshold."""
        return self.test_rows.task

    @stage
    def _all_test_rows(self) -> ScoredRows:
        """The outcome and prediction of every test row. On a cluster, `test_rows` is only a sample of them."""
        return self.test_rows

    @stage
    def _scored_training_sample(self) -> ScoredRows | None:
        """A sample of the training rows with in-sample predictions."""
        if not self.scorer or not (rows := self.training_rows):
            return None
        sample = rows.sample(MAX_TRAINING_SAMPLE_ROWS, self.settings.seed)
        return sample.scored(self.scorer.predict(sample.inputs), self.task).bare()

    @stage
    def learning(self) -> Learning | Absent:
        """The learning curve of the default fit."""
        return (
            self.fit.learning if self.fit else Absent("The model was fitted elsewhere, so there is no learning curve.")
        )

    @stage
    def performance(self) -> Performance:
        """The model's test metrics, beside those of a naive baseline and the GLM."""
        rows, training = self.test_rows, self.training_rows
        log_progress("Comparing it with a GLM")
        baseline = self.design.baseline
        name = self.model.name if self.model else "model"
        glm = rows.scored(baseline.predict(rows.features)) if training else baseline.cross_validated
        in_sample_model = self.model if self.judged_on_training_rows else None
        caveat = "" if self.split.held_out else describe_training_overlap(in_sample_model, len(rows))
        return evaluate_performance(
            rows, training, glm, baseline.cross_validated, model=name, caveat=caveat, all_rows=self._all_test_rows
        )

    @stage
    def decisions(self) -> Decisions | Absent:
        """Precision, recall and cost at other thresholds."""
        return evaluate_thresholds(self._all_test_rows) or Absent("Thresholds apply to scores for two classes.")

    @stage
    def groups(self) -> Groups | Absent:
        """The model's metrics in each group of the `by` and `protected` columns."""
        roles = self.dataset.roles
        if not roles.by:
            return Absent("No column was named for a report group by group.")
        columns = self.dataset.context[list(roles.by)].iloc[self.split.test]
        return compare_groups(self.test_rows, columns, roles.protected, self.settings.alpha)

    # Drivers

    @stage
    def explainer(self) -> Explainer | None:
        """The model with its neutral values. `explainer.drivers(frame)` explains any rows."""
        if self.scorer is None:
            return None
        rows = self.training_rows or self._rows
        return Explainer.fit(replace(self.scorer, task=self.task), rows.inputs, self.settings, rows.weights)

    @stage
    def drivers(self) -> Drivers | Absent:
        """Each feature's effect on each test row's score."""
        if self.explainer is None:
            return NO_MODEL
        log_progress("Finding each row's drivers")
        drivers = self.explainer.drivers(self.test_rows.inputs.set_axis(self.test_rows.labels), exact_scores=True)
        return drivers if self.settings.rows else replace(drivers, unnamed=list_hidden_inputs(self.test_rows))

    @property
    def _drivers_or_none(self) -> Drivers | None:
        return self.drivers if isinstance(self.drivers, Drivers) else None

    @stage
    def worked_example(self) -> WorkedExample | Absent:
        """A few test rows and their neutral values, from which a notebook computes the drivers step by step."""
        if self.explainer is None or (drivers := self._drivers_or_none) is None:
            return NO_MODEL
        return build_worked_example(self.test_rows, drivers, self.explainer, use_synthetic_row=not self.settings.rows)

    @stage
    def examples(self) -> Examples | Absent:
        """The test rows with the highest scores, the lowest scores and the largest errors."""
        if self.model is None or self._drivers_or_none is None:
            return NO_MODEL
        if not self.settings.rows:
            return NO_ROWS
        return build_examples(self.test_rows, self._drivers_or_none, self.model, self.settings.top)

    @stage
    def cross_check(self) -> CrossCheck | Absent:
        """How often TreeSHAP names the same top driver, on a sample of test rows."""
        drivers = self._drivers_or_none
        return run_sampled_cross_check(self.model, drivers, self.settings.seed) if drivers else NO_MODEL

    @stage
    def _class_effects(self) -> ClassEffects:
        features, drivers = self.test_rows.features, self._drivers_or_none
        if self.explainer is None or drivers is None:
            return ClassEffects(features, None)
        labels = [response.label for response in self.design.responses]
        return self.explainer.compute_class_effects(features, drivers, labels, self.settings.seed)

    # Directions

    @stage
    def glm(self) -> Glm:
        """The regression's coefficients."""
        return fit_glm(self.design)

    @stage
    def directions(self) -> Directions:
        """The agreement in sign between the GLM's coefficients and the drivers."""
        log_progress("Checking directions")
        class_effects = self._class_effects
        return check_directions(self.glm, class_effects.values, class_effects.effects, class_effects.drivers)

    # Slices

    @property
    def judged_on_training_rows(self) -> bool:
        """Whether a supplied model is known to have been trained on the test rows, where its errors are biased low."""
        return not self.split.held_out and self.split.was_seen(infer_training_row_count(self.model, self.test_rows))

    @stage
    def _search_basis(self) -> SearchRows:
        out_of_fold = self.fit.out_of_fold(self.training_rows, self.task) if self.fit else None
        return select_search_rows(self.test_rows, out_of_fold, self.split, has_groups=bool(self.dataset.roles.group))

    @property
    def search_rows(self) -> ScoredRows:
        """The rows searched for slices: the test rows, and for a small table the out-of-fold training rows too."""
        return self._search_basis.rows

    @stage
    def hpd(self) -> HpdScan | Absent:
        """The highest-density scan of each numeric feature."""
        if self.judged_on_training_rows:
            return IN_SAMPLE
        scan = scan_hpd_bands(self.search_rows, self.settings)
        return Absent("The density scan needs numeric features, and this table has none.") if scan is None else scan

    @stage
    def found_slices(self) -> Slices:
        """The weak slices, before diagnosis."""
        return search_weak_slices(self.search_rows, self.settings)

    @stage
    def slices(self) -> DiagnosedSlices:
        """The slices with a significantly higher loss, each with its diagnosis."""
        log_progress("Examining weak slices")
        return self._diagnose(self.found_slices, search_weak_slices)

    @stage
    def found_blind_spots(self) -> Slices:
        """The blind spots, before diagnosis."""
        return search_blind_spots(self.search_rows, self.settings)

    @stage
    def blind_spots(self) -> DiagnosedSlices:
        """The slices where outcomes differ significantly from the predictions, each with its diagnosis."""
        log_progress("Searching for blind spots")
        return self._diagnose(self.found_blind_spots, search_blind_spots)

    def _diagnose(self, slices: Slices, search: Callable[..., Slices]) -> DiagnosedSlices:
        """Diagnose `slices`. `search` is the function that found them, and is called again to evaluate a remedy."""
        inputs = DiagnosisInputs(self.search_rows)
        if self.judged_on_training_rows:
            return diagnose_slices(
                replace(slices, items=(), rows=0), search, inputs, self.settings, description=IN_SAMPLE.text, refit=None
            )
        if slices:
            effects = self._drivers_or_none.effects.set_axis(self.split.test) if self._drivers_or_none else None
            training = self.training_rows.bare() or None
            inputs = DiagnosisInputs(
                self.search_rows, training, self._scored_training_sample, not self.split.random, effects
            )
        inputs = replace(inputs, roles=self.dataset.roles)
        refit = self.fit.refit if self.fit and self.fit.is_quick(len(self.training_rows)) else None
        return diagnose_slices(
            slices, search, inputs, self.settings, description=self._search_basis.description, refit=refit
        )

    @stage
    def review(self) -> Review | Absent:
        """The errors that a manual review of the least confident rows would catch."""
        review = evaluate_review(self.test_rows, self.settings.seed) if self.split.held_out else None
        return review or Absent(
            "Choosing rows for review needs probabilities of classes, on rows that the model never saw."
        )

    @stage
    def ranges(self) -> Ranges | Absent:
        """Conformal prediction intervals, and their coverage."""
        ranges = None
        if self.split.held_out and not (self.task.is_classification or self.task.quantile):
            adjustable_names = set(list_adjustable_features(self.dataset.roles))
            rules = {case.name: case.slice.definition for case in self.slices.cases}
            rules = {name: rule for name, rule in rules.items() if adjustable_names.issuperset(rule.features)}
            ranges = fit_conformal_ranges(self.search_rows, rules, self.settings.seed)
        return ranges or Absent("Ranges need predicted numbers, for enough rows that the model never saw.")

    # Repair and comparison

    @stage
    def repair_rows(self) -> ScoredRows | Absent:
        """The searched rows, with only the columns that a correction may use."""
        return select_repair_rows(
            self.search_rows, self.dataset.roles, is_in_sample=self.judged_on_training_rows, seed=self.settings.seed
        )

    @stage
    def repair(self) -> Repair | Absent:
        """Corrections to the model's scores, and their gain. It is falsy if none helps."""
        return fit_repair(self.repair_rows, self.settings)

    @stage
    def paired_rows(self) -> tuple[ScoredRows, ScoredRows] | Absent:
        """The test rows with the champion's predictions, and with this model's."""
        return NO_CHAMPION if self.champion is None else pair_test_rows(self, self.champion)

    @stage
    def found_comparison(self) -> Comparison | Absent:
        """The comparison of the two models' predictions, before metrics and drivers are added."""
        return compare_paired_rows(self.paired_rows, self.settings)

    @stage
    def comparison(self) -> Comparison | Absent:
        """Whether this model should replace the one in `against`: where it is worse or better, and what changed."""
        return annotate_comparison(self.found_comparison, self.paired_rows, self, self.champion)

    @stage
    def cautions(self) -> tuple[Caution, ...]:
        """The caveats about the data and the model that the first screen shows."""
        importance = self._drivers_or_none.importance if self._drivers_or_none else None
        cautions: list[Caution] = []
        if not self.fits_model:
            cautions += detect_input_mismatch(self.scorer, self.test_rows)
        if self.model:
            cautions += self.model.cautions
        cautions += self.overview.cautions
        if not self.judged_on_training_rows:
            cautions += check_near_perfect_score(self.performance, importance, self.overview.leaks)
        cautions += check_latest_rows(self.test_rows, self.training_rows, self.fit, self.dataset.roles)
        if self.test is not None and self.training_rows and self.test_rows:
            ignored = self.dataset.roles.nonstationary_columns
            cautions += check_train_test_shift(self.training_rows, self.test_rows, ignored, self.settings.alpha)
        return tuple(cautions)

    @property
    def title(self) -> str:
        """The report's title."""
        segment = "".join(f", where {name} is {value}" for name, value in self.settings.where.items())
        return self.settings.title or f"The model that predicts {formatting.shorten(self.dataset.task.target)}{segment}"

    def validate(self) -> None:
        """Validate the data and the options now, and raise InputError if they cannot be used."""
        _ = self._rows, self.champion

    def score(self, rows: pd.DataFrame, label: str | None = None) -> Array:
        """Return the model's score for `rows`: a value, or the probability of class `label` (default: positive)."""
        if self.scorer is None:
            raise InputError("scoring new rows needs a model, but only its predictions were given")
        return self.scorer.score(rows, label)

    def _create_study(self, **arguments: Any) -> BaseStudy:
        """Return the in-memory study that evaluates the champion."""
        return BaseStudy(**arguments)

    def _iter_driver_tables(self) -> Iterator[CsvChunk]:
        """Yield the contents of drivers.csv in chunks."""
        drivers, ids = self._drivers_or_none, self.test_rows.ids
        assert drivers is not None and ids is not None
        return encode_driver_tables(drivers, ids, self.settings.top)

    def _list_in_memory_inputs(self) -> list[str]:
        """Return the names of the inputs that have no file, and so must be passed again to repeat the run."""
        model = self._external_model if "_external_model" in self._assigned else self._inputs.model
        return list(replace(self._inputs, data=self.data, test=self.test, model=model).get_in_memory_inputs())
