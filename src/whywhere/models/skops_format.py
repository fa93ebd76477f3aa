"""Saving and loading of scikit-learn estimators with skops, restricted to types that run no code from the file."""

import re
from pathlib import Path
from pickle import PicklingError
from typing import Any

from whywhere.errors import InputError, format_names
from whywhere.models.base import wrap_external_errors

# Types in ordinary models that skops does not trust by default. None imports or evaluates anything that a file names.
TRUSTED_TYPES = re.compile(
    r"""collections\.(OrderedDict|defaultdict) | functools\.partial | numpy\.(dtype|number)
    | scipy\.interpolate\._bsplines\._?BSpline | scipy\._\w+\.array_api_compat\.numpy\._aliases\.asarray
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))
    | sklearn\.( tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | ensemble\._hist_gradient_boosting\.binning\._BinMapper
        | _loss\.(_?loss\.\w+(Loss|LossIdentity|Error)|link\.(\w+Link|Interval))
        | utils\.validation\.check_array | utils\._bunch\.Bunch | compose\._column_transformer\.make_column_selector
        | calibration\._(CalibratedClassifier|SigmoidCalibration)
        | calibration\._TemperatureScaling | model_selection\._split\.[A-Za-z]*(KFold|Split)
        | metrics\._(classification|ranking|regression)\.[a-z]\w*_(score|error|loss|deviance|corrcoef)
        | utils\._metadata_requests\.(Method)?MetadataRequest
        | neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree) | metrics\._dist_metrics\.[A-Z][a-z]+Distance64
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | metrics\._scorer\._(Passthrough|Curve|Multimetric)?Scorer
        | feature_selection\._univariate_selection\.(f_classif|f_regression|chi2) )""",
    re.VERBOSE,
)


def dump_estimator(estimator: Any) -> bytes | None:
    """Serialize `estimator`; return None if that fails, or needs a type such as the user's own class or function."""
    import skops.io
    from skops.io.exceptions import UnsupportedTypeException

    try:
        data = skops.io.dumps(estimator)
    except UnsupportedTypeException, TypeError, PicklingError:
        return None
    return data if all(map(TRUSTED_TYPES.fullmatch, skops.io.get_untrusted_types(data=data))) else None


def load_estimator(data: bytes, path: Path, *, trust_all: bool) -> Any:
    """Deserialize `data`, the contents of `path`. Without `trust_all`, refuse any type outside `TRUSTED_TYPES`."""
    import skops.io

    with wrap_external_errors(f"skops {skops.__version__} cannot load the model in {path}"):
        type_names = skops.io.get_untrusted_types(data=data)
        if not trust_all and (untrusted := [name for name in type_names if not TRUSTED_TYPES.fullmatch(name)]):
            raise InputError(
                f"{path} would run {format_names(untrusted)} when used; if you trust it, add --trust-pickle"
            )
        return skops.io.loads(data, trusted=type_names)
