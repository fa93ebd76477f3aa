"""Microsoft's erroranalysis as a slice finder. It pins old libraries, so it runs in a Python 3.11 of its own:

    pip install erroranalysis==0.5.5 shap==0.46.0 pandas==1.5.3 numpy==1.26.4 scikit-learn==1.5.2 "pyarrow<18"

`run_peer` passes a table to this file, run as a script there. Only the peer's own calls are timed.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class PeerRun:
    masks: list[np.ndarray]
    seconds: float


def run_peer(python: str, features: pd.DataFrame, errors: np.ndarray, repeats: int = 1) -> PeerRun:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        features.assign(is_error=errors).to_parquet(directory / "table.parquet")
        subprocess.run([python, __file__, name, str(repeats)], check=True, stdout=subprocess.DEVNULL)
        with np.load(directory / "result.npz") as result:
            return PeerRun(list(result["masks"]), float(result["seconds"]))


def _run_analyzer(directory: Path, repeats: int) -> None:
    from erroranalysis.analyzer import PredictionsAnalyzer
    from pyarrow import parquet

    table = parquet.read_table(directory / "table.parquet").to_pandas(ignore_metadata=True)
    errors = table.pop("is_error").to_numpy()
    names = list(table)
    text_columns = [name for name in table if table[name].dtype == object]
    labels = np.arange(len(table)) % 2
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        analyzer = PredictionsAnalyzer(labels ^ errors, table, labels, names, text_columns, model_task="classification")
        nodes = analyzer.compute_error_tree(
            names, None, None, max_depth=4, num_leaves=31, min_child_samples=max(20, len(table) // 200)
        )
        times.append(time.perf_counter() - start_time)
    masks = _select_weak_nodes(table, errors, nodes, dict(zip(text_columns, analyzer.categories, strict=True)))
    np.savez(directory / "result.npz", masks=np.array(masks, dtype=bool), seconds=min(times))


def _select_weak_nodes(table: pd.DataFrame, errors: np.ndarray, nodes: list[dict], levels: dict) -> list[np.ndarray]:
    """Return the masks of high-error nodes on one or two features, ranked by z-score, as the peer ranks none."""
    paths = {nodes[0]["id"]: (np.ones(len(table), dtype=bool), frozenset())}
    weak_masks = []
    for node in nodes[1:]:  # parents come first
        name, method, argument = node["parentNodeName"], node["method"], node["arg"]
        if name in levels:
            branch_mask = table[name].isin([levels[name][int(code)] for code in argument]) == (method == "includes")
        else:
            branch_mask = table[name] > argument if method == "greater" else table[name] <= argument
        parent_mask, used_features = paths[node["parentId"]]
        mask, used_features = paths[node["id"]] = (parent_mask & branch_mask.to_numpy(), used_features | {name})
        if len(used_features) <= 2 and mask.any() and errors[mask].mean() > errors.mean():
            weak_masks.append(mask)
    return sorted(weak_masks, key=lambda mask: mask.sum() ** 0.5 * (errors.mean() - errors[mask].mean()))[:10]


if __name__ == "__main__":
    _run_analyzer(Path(sys.argv[1]), int(sys.argv[2]))
