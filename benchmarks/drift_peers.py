"""alibi-detect and NannyML. They pin old libraries, so they run in a separate Python 3.11:

    pip install alibi-detect==0.13.0 nannyml==0.13.1 numpy==1.26.4 pandas==2.2.3 scikit-learn==1.5.2 setuptools==79.0.1

`run_peer` passes pairs of tables to this file, run as a script there. Only the peer's own calls are timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def run_peer(interpreter: str, peer_name: str, pairs: list[tuple[pd.DataFrame, pd.DataFrame]]) -> list[dict]:
    """Return the result of the peer "alibi" or "cbpe" for each of `pairs` of a reference table and a new table."""
    with tempfile.TemporaryDirectory() as directory:
        for pair_index, pair in enumerate(pairs):
            for table_index, table in enumerate(pair):
                table.reset_index(drop=True).to_parquet(Path(directory, f"{pair_index}-{table_index}.parquet"))
        environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1", "PYTHONWARNINGS": "ignore"}
        command = [interpreter, __file__, peer_name, directory, str(len(pairs))]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
        return json.loads(Path(directory, "results.json").read_bytes())


def run_alibi(reference: pd.DataFrame, new: pd.DataFrame) -> dict:
    """Run TabularDrift: Kolmogorov-Smirnov and chi-squared tests, with Bonferroni's correction."""
    from alibi_detect.cd import TabularDrift

    pooled = pd.concat([reference, new], ignore_index=True)
    text_indices = [index for index, name in enumerate(pooled) if not pd.api.types.is_numeric_dtype(pooled[name])]
    columns = [
        pd.factorize(column)[0] if index in text_indices else column.fillna(column.min() - 1)
        for index, (_, column) in enumerate(pooled.items())
    ]
    matrix = np.column_stack(columns)
    start_time = time.perf_counter()
    detector = TabularDrift(matrix[: len(reference)], p_val=0.05, categories_per_feature=dict.fromkeys(text_indices))
    is_drift = bool(detector.predict(matrix[len(reference) :])["data"]["is_drift"])
    return {"is_drift": is_drift, "seconds": time.perf_counter() - start_time}


def run_cbpe(reference: pd.DataFrame, new: pd.DataFrame) -> dict:
    """Estimate the accuracy and AUC of `new`. Both tables have the probability `p`, and `reference` the outcome `y`."""
    import nannyml

    reference, new = (table.assign(flag=(table["p"] >= 0.5).astype(int)) for table in (reference, new))
    columns = {"y_pred_proba": "p", "y_pred": "flag", "y_true": "y"}
    estimator = nannyml.CBPE(
        **columns, metrics=["accuracy", "roc_auc"], chunk_number=1, problem_type="classification_binary"
    )
    estimates = estimator.fit(reference).estimate(new).filter(period="analysis").to_df().iloc[0]
    return {"accuracy": float(estimates["accuracy", "value"]), "auc": float(estimates["roc_auc", "value"])}


def main(peer_name: str, directory: str, pair_count: str) -> None:
    from pyarrow import parquet

    peer = {"alibi": run_alibi, "cbpe": run_cbpe}[peer_name]
    results = []
    for pair_index in range(int(pair_count)):
        tables = (parquet.read_table(Path(directory, f"{pair_index}-{table_index}.parquet")) for table_index in (0, 1))
        results.append(peer(*(table.to_pandas(ignore_metadata=True) for table in tables)))
    Path(directory, "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
