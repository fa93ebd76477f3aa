"""Record every user-visible output for a fixed set of studies, to compare two revisions of the package.

    python -m tools.golden_outputs record DIRECTORY [SCENARIO...]
    python -m tools.golden_outputs compare EXPECTED_DIRECTORY ACTUAL_DIRECTORY

The outputs depend on the library versions and the platform, so record both revisions in one environment. Only the
public interface is called, so the script also runs against an earlier revision.
"""

import argparse
import contextlib
import difflib
import inspect
import io
import json
import re
import sys
from html import unescape
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy.special import expit, softmax

import whywhere as ww
from whywhere.cli.main import main as run_command

FLOAT_DIGITS = 7
MAX_DIFF_LINE_COUNT = 30
FEATURE_NAMES = ["age", "spend", "tenure", "plan", "region"]
SCENARIOS = {
    "binary": "--target churned --by region --protected age --cost-ratio 2 --time signup",
    "multiclass": "--target tier",
    "regression": "--target revenue --group account",
    "quantile": "--target revenue --quantile 0.8 --recipe reference",
    "exposure": "--target claims --exposure years --weight weight",
    "raw_scores": "--target churned --prediction margin --held-out",
    "predictions": "--target churned --prediction score --against old_score --held-out --weight weight --by plan",
    "predicted_amounts": "--target revenue --prediction estimate --held-out --method freaai",
    "supplied_model": "--target churned --model model.json --against old_score --held-out",
    "no_rows": "--target churned --no-rows",
}


def make_table(row_count: int, seed: int, *, is_shifted: bool = False) -> pd.DataFrame:
    """Return customers with one outcome of each task, and predictions that miss the effect of one segment."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer": [f"C{seed}-{index:05}" for index in range(row_count)],
            "age": rng.integers(18, 80, row_count).astype(float),
            "spend": rng.lognormal(3.8 + 0.15 * is_shifted, 0.4, row_count).round(2),
            "tenure": rng.integers(0, 60, row_count),
            "plan": rng.choice(["basic", "plus", "trial"], row_count, p=[0.5, 0.3, 0.2]),
            "region": rng.choice(["north", "south", "east", "west"], row_count),
            "signup": pd.Timestamp(2020 + seed, 1, 1) + pd.to_timedelta(rng.integers(0, 360, row_count), "D"),
            "account": rng.integers(0, row_count // 4, row_count),
            "weight": rng.uniform(0.5, 2, row_count).round(2),
            "years": rng.uniform(0.2, 1, row_count).round(2),
        }
    )
    margin = (table["spend"] - 48) / 14 - (table["tenure"] - 30) / 20 + 0.01 * (table["age"] - 50) - 0.6
    is_biased = (table["plan"] == "trial") & table["region"].isin(["west", "east"])
    is_degraded = is_shifted & (table["region"] == "north")
    true_margin = np.where(is_degraded, -margin, margin + 2 * is_biased)
    tier_probabilities = softmax(np.column_stack([true_margin, 0 * margin, 1 - table["age"] / 40]), axis=1)
    tier_codes = (rng.random((row_count, 1)) > tier_probabilities.cumsum(axis=1)).sum(axis=1)
    table["churned"] = np.where(rng.random(row_count) < expit(true_margin), "yes", "no")
    table["tier"] = np.array(["gold", "silver", "bronze"])[tier_codes]
    table["revenue"] = (200 + 20 * true_margin + rng.normal(0, 10 + 25 * (table["age"] > 65))).round(2)
    table["claims"] = rng.poisson(table["years"] * np.exp(0.4 * true_margin.clip(-4, 4) - 0.5))
    table["margin"] = (600 + 40 * margin).round(1)
    table["score"] = expit(margin).round(5)
    table["old_score"] = expit(0.8 * margin + 2 * is_biased - 1.5 * (table["age"] < 30)).round(5)
    table["estimate"] = (200 + 20 * margin).round(2)
    table.loc[rng.random(row_count) < 0.03, "age"] = np.nan
    return table


def write_model(path: str) -> None:
    """Write an XGBoost model of stumps, which cannot fit the interaction in `make_table`."""
    from xgboost import XGBClassifier

    table = make_table(2_000, seed=5).astype({"plan": "category", "region": "category"})
    model = XGBClassifier(n_estimators=60, max_depth=1, enable_categorical=True, n_jobs=1)
    model.fit(table[FEATURE_NAMES], table["churned"] == "yes").save_model(path)


def capture_command(command_line: str) -> str:
    """Return the exit status and the standard output of one whywhere command, and its errors if it fails."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            exit_status = run_command(command_line.split())
        except SystemExit as error:
            exit_status = error.code
    if exit_status in (0, 1):
        return f"exit status {exit_status}\n{stdout.getvalue()}"
    return f"exit status {exit_status}\n{stderr.getvalue()}"


def format_json(text: str) -> str:
    """Return a JSON document with one value on each line, without the keys that differ between equal runs."""
    document = json.loads(text)
    for key in ("files", "versions"):
        if key in document:
            document[key] = sorted(document[key])
    return json.dumps(document, indent=1, ensure_ascii=False)


def extract_page_text(page: str) -> str:
    """Return the text of an HTML page and of its charts, one element on each line, without code and styles."""
    page = re.sub(r"(?s)<(style|script|pre|metadata)\b(?![^>]*application/json).*?</\1>", "", page)
    elements = (" ".join(unescape(text).split()) for text in re.split(r"<[^>]+>", page))
    return "\n".join(filter(None, elements))


def read_as_text(path: Path) -> str | None:
    """Return the content of an output file as comparable text, or None for a model or a notebook."""
    match path.suffix:
        case ".json":
            return format_json(path.read_text(encoding="utf-8"))
        case ".html":
            return extract_page_text(path.read_text(encoding="utf-8"))
        case ".csv" | ".sql":
            return path.read_text(encoding="utf-8")
        case ".parquet":
            metadata = pq.read_schema(path).metadata
            records = [format_json(value.decode()) for key, value in metadata.items() if key != b"pandas"]
            return "\n".join([*records, pd.read_parquet(path).to_csv()])
        case ".npz":
            return "\n".join(f"{name} {values.tolist()}" for name, values in np.load(path).items())
    return None


def run_scenario(options: str, table: pd.DataFrame, new_table: pd.DataFrame) -> dict[str, str]:
    """Run report, explain and check in the current directory, and return each output by file name."""
    table.to_csv("data.csv", index=False)
    new_table.to_csv("new.csv", index=False)
    new_table.drop(columns=re.findall(r"--target (\S+)", options)).to_csv("unlabelled.csv", index=False)
    command_lines = {
        "report": f"report data.csv {options} --out run",
        "explain": "explain run new.csv --out output/explained.csv",
        "explain_repaired": "explain run new.csv --repaired --out output/repaired.csv",
        "check": "check run new.csv --out output/check",
        "check_unchanged": "check run data.csv",
        "check_unlabelled": "check run unlabelled.csv",
    }
    Path("output").mkdir()
    outputs = {f"{name}.txt": capture_command(command_line) for name, command_line in command_lines.items()}
    for path in sorted([*Path("run").iterdir(), *Path("output").rglob("*")]):
        if not path.name.startswith(".") and (text := read_as_text(path)) is not None:
            outputs[path.name] = text
    return outputs


def list_signatures() -> str:
    """Return the parameters of every public function, the members of every public class, and the command options."""
    lines = []
    for name in sorted(ww.__all__):
        value = getattr(ww, name)
        members = {name: value}
        if inspect.isclass(value):
            names = {*dir(value), *getattr(value, "__dataclass_fields__", ())} - set(dir(Exception))
            members = {f"{name}.{key}": getattr(value, key, None) for key in sorted(names) if key[0] != "_"}
        for qualified_name, member in members.items():
            parameters = inspect.signature(member).parameters.values() if inspect.isfunction(member) else ()
            bare_parameters = [str(parameter.replace(annotation=parameter.empty)) for parameter in parameters]
            lines.append(f"{qualified_name} {', '.join(bare_parameters)}".strip())
    for command in ("report", "explain", "check", "batch", "notebooks"):
        lines.append(" ".join([command, *sorted(set(re.findall(r"--[a-z-]+", capture_command(f"{command} --help"))))]))
    return "\n".join(lines)


def write_outputs(output_directory: Path, outputs: dict[str, str]) -> None:
    """Write each output with its floats rounded to `FLOAT_DIGITS` significant digits."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, text in outputs.items():
        text = re.sub(r"\d+\.\d{8,}(e-?\d+)?", lambda match: f"{float(match[0]):.{FLOAT_DIGITS}g}", text)
        (output_directory / name).write_text(text.replace(str(Path.cwd()), "."), encoding="utf-8")


def record_scenarios(output_directory: Path, scenario_names: list[str]) -> None:
    """Write the outputs of each scenario to a subdirectory of `output_directory`."""
    write_outputs(output_directory / "interface", {"signatures.txt": list_signatures()})
    for name in scenario_names or SCENARIOS:
        options = f"{SCENARIOS[name]} --id customer"
        columns = list(dict.fromkeys([*FEATURE_NAMES, *options.split()]))
        table = make_table(3_000, seed=0).filter(columns)
        new_table = make_table(2_000, seed=1, is_shifted=True).filter(columns)
        with TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
            if "--model" in options:
                write_model("model.json")
            write_outputs(output_directory / name, run_scenario(options, table, new_table))


def compare_directories(expected_directory: Path, actual_directory: Path) -> int:
    """Print a diff for each file of the scenarios in `actual_directory` that differs, and return their number."""
    difference_count = 0
    for scenario_directory in sorted(actual_directory.iterdir()):
        directories = (expected_directory / scenario_directory.name, scenario_directory)
        for name in sorted({path.name for directory in directories for path in directory.iterdir()}):
            expected_path, actual_path = (directory / name for directory in directories)
            expected, actual = (
                path.read_text(encoding="utf-8").splitlines() if path.exists() else []
                for path in (expected_path, actual_path)
            )
            if expected != actual:
                difference_count += 1
                diff = difflib.unified_diff(expected, actual, str(expected_path), str(actual_path), n=0, lineterm="")
                print("\n".join(line[:300] for line in list(diff)[:MAX_DIFF_LINE_COUNT]))
    print(f"{difference_count} files differ")
    return difference_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    record = commands.add_parser("record")
    record.add_argument("output_directory", type=Path)
    record.add_argument("scenario_names", nargs="*", choices=SCENARIOS)
    compare = commands.add_parser("compare")
    compare.add_argument("expected_directory", type=Path)
    compare.add_argument("actual_directory", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "compare":
        return int(compare_directories(arguments.expected_directory, arguments.actual_directory) > 0)
    record_scenarios(arguments.output_directory.resolve(), arguments.scenario_names)
    return 0


if __name__ == "__main__":
    sys.exit(main())
