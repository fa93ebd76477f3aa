"""The public `Study`: the stages of `BaseStudy`, with the report's first screen and rendering to a run directory."""

import os
from pathlib import Path
from typing import Any

from whywhere.display.base import Absent
from whywhere.report.findings import Findings, build_findings
from whywhere.report.lookup import Lookup, build_lookup
from whywhere.runs.snapshot import render_study
from whywhere.stages import stage
from whywhere.study import NO_ROWS, BaseStudy


class Study(BaseStudy):
    """A table, a model of one of its columns, and the analysis of that model.

    Each stage is computed on first use and cached. Assigning one, such as `split` or `model`, replaces it and
    invalidates all later stages.

    data: a pandas, polars or Arrow table, an array, or a file. By default, the Pima example.
    target: the column to predict, or its values.
    test: the test rows, likewise, or a pair (X, y). `data` is then all training data.
    model: a fitted model, a function of a DataFrame, or a model file. By default XGBoost is fitted.
    prediction: in place of a model, the column (or one a class) that holds its predictions, or the predictions.
    id, drop, keep, where: the column that names rows; columns to leave out or to bring back; a segment of the rows.
    weight, exposure: columns that say how much a row counts, and over what time or size its count was observed.
    by, protected: columns whose groups are reported on. A protected one is also kept out of the fit.
    measure, quantile: the evaluation measure, such as "poisson"; and the quantile that it predicts, if it does.
    cost_ratio: how many false alarms a missed positive costs. It sets the threshold.
    against: another model, its file, or its predictions, to compare with.
    task, positive, threshold: the kind of target, the class that scores refer to, and the score that flags a row.
    encoding, sep, decimal, header_row, sheet, date_order, missing: how to read the table, if it cannot be inferred.
    test_size, group, time, stratify, seed: the split. `group` names related rows, and `time` tests on the latest.
    trust_pickle, held_out: that the model file may run code, and that the model never saw these rows.
    allow_version_mismatch: load a model file that another version of scikit-learn saved.
    recipe, xgboost: a named way to fit XGBoost, and parameters to change.
    top, neutral, neutral_value, together: the drivers kept in each direction, and the neutral values.
    alpha, errors, method: the significance level, the kind of error to search, and the search method.
    rules_only: repair with readable rules alone, and no boosted stage.
    hpd_start, hpd_stop, hpd_step, hpd_gain: the masses of the HPD scan, and the gain that flags a band.
    title, rows: the report's title, and whether it may show individual rows.

    >>> study = ww.Study(ww.pima(), "outcome", drop="skin_fold", test_size=0.25)
    >>> study.drivers.importance.index[0], study.performance.rows
    ('glucose', 192)
    """

    @stage
    def lookup(self) -> Lookup | Absent:
        """The test rows that the report's reader can search."""
        if not self.settings.rows:
            return NO_ROWS
        cases = (*self.slices.cases, *self.blind_spots.cases)
        return build_lookup(
            self.test_rows,
            self._drivers_or_none,
            cases,
            total=len(self._all_test_rows),
            top=self.settings.top,
            seed=self.settings.seed,
        )

    @stage
    def findings(self) -> Findings:
        """The report's first screen: short answers, and recommended actions."""
        return build_findings(self)

    def render(self, folder: str | os.PathLike[str], *, notebooks: str | os.PathLike[str] | None = None) -> Path:
        """Run the notebooks on this study, write the run directory `folder`, and return the report's path.

        `notebooks` is a directory of edited copies. Their parameters apply to options that have their default value.
        """
        self.validate()
        return render_study(self, Path(folder).expanduser(), notebooks)

    def _create_study(self, **arguments: Any) -> Study:
        return Study(**arguments)
