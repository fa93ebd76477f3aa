"""Meta's MCGrad as a baseline repair. It runs in a separate Python 3.11, and does not need its torch dependency:

    pip install mcgrad==0.1.5 lightgbm==4.5.0 scikit-learn==1.5.2 numpy==1.26.4 pandas==2.2.3 "pyarrow<18"

`McgradProcess` runs this file in that interpreter, and sends it one table at a time. Only the fit is timed.
"""

import logging
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd


class McgradProcess:
    def __init__(self, python: str) -> None:
        self.process = subprocess.Popen(
            [python, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def fit_predict(self, train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, float]:
        """Return the probabilities for `test`, and the CPU seconds of the fit. Tables have features, `_y` and `_p`."""
        with tempfile.TemporaryDirectory() as directory:
            train.to_parquet(f"{directory}/train.parquet")
            test.to_parquet(f"{directory}/test.parquet")
            print(directory, file=self.process.stdin, flush=True)
            seconds = float(self.process.stdout.readline())
            return np.load(f"{directory}/predictions.npy"), seconds


def _process_request(directory: Path) -> float:
    """Fit and predict the tables in `directory`, save the predictions there, and return the CPU seconds."""
    from mcgrad.methods import MCGrad
    from pyarrow import parquet

    train, test = (
        parquet.read_table(directory / f"{name}.parquet").to_pandas(ignore_metadata=True) for name in ("train", "test")
    )
    names = [name for name in train if not name.startswith("_")]
    numeric = [name for name in names if pd.api.types.is_numeric_dtype(train[name])]
    categorical = [name for name in names if name not in numeric]
    train, test = (table.astype(dict.fromkeys(categorical, str)) for table in (train, test))
    columns = {"categorical_feature_column_names": categorical, "numerical_feature_column_names": numeric}
    start_time = time.process_time()
    model = MCGrad(lightgbm_params={"num_threads": 1})  # its defaults, on one thread
    model.fit(train, "_p", "_y", **columns)
    seconds = time.process_time() - start_time
    np.save(directory / "predictions.npy", model.predict(test, "_p", **columns))
    return seconds


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    response_stream = sys.stdout
    sys.stdout = sys.stderr
    for line in sys.stdin:
        print(_process_request(Path(line.strip())), file=response_stream, flush=True)
