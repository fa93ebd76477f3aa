"""The rules of a repair as a SQL expression, in DuckDB's dialect."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from whywhere.io.column_types import get_column_kind
from whywhere.repairs.corrections import Correction
from whywhere.scoring.tasks import Task
from whywhere.search.columns import is_float32
from whywhere.search.rules import Condition, Edge, InLevels, Missing, Outside, Rule

# By the result of `infer_sql_type`. DuckDB orders NaN above every number, so it is converted to NULL.
CAST_TEMPLATES = {
    "date": "CAST({} AS TIMESTAMP)",
    "text": "CAST({} AS VARCHAR)",
    "boolean": "CAST({} AS BOOLEAN)",
    **dict.fromkeys(["numeric", "single"], "nullif(CAST({} AS DOUBLE), 'NaN')"),
}
INVERSE_LINK_TEMPLATES = {"logit": "1 / (1 + exp(-{}))", "log": "exp{}", "identity": "{}"}


def infer_sql_type(column: pd.Series) -> str:
    """Return the key of `CAST_TEMPLATES` with which SQL compares the values of `column` as a rule does."""
    if (kind := get_column_kind(column)) != "categorical":
        return "single" if is_float32(column) else kind
    level_type = pd.api.types.infer_dtype(column.dropna().unique().tolist())
    return {"boolean": "boolean", "floating": "numeric", "mixed-integer-float": "numeric"}.get(level_type, "text")


def build_repair_sql(
    corrections: Sequence[Correction],
    task: Task,
    column_types: Mapping[str, str],
    prediction_names: Sequence[str],
    output_index: int,
) -> str:
    """Return an expression for the corrected value of the column at `output_index` in `prediction_names`."""
    columns = [f"CAST({quote_identifier(name)} AS DOUBLE)" for name in prediction_names]
    if not corrections:
        return columns[output_index]
    margins = []
    for label, column in zip(task.column_labels, columns, strict=True):
        margin = _format_margin(task, column)
        terms = [
            _format_correction(correction, margin, column_types)
            for correction in corrections
            if correction.label in (None, label)
        ]
        margins.append("(" + "\n  + ".join([margin, *terms]) + ")")
    if len(margins) > 1:
        repaired = f"exp{margins[output_index]}\n/ (" + "\n+ ".join(f"exp{margin}" for margin in margins) + ")"
    else:
        repaired = INVERSE_LINK_TEMPLATES[task.link].format(margins[0])
    # greatest() ignores NULL, and would produce a prediction for a row that has none.
    unchanged_tests = [f"{column} IS NULL" for column in columns]
    if all(correction.definition.conditions for correction in corrections):
        rules = " OR ".join(_format_rule(correction.definition, column_types) for correction in corrections)
        unchanged_tests.append(f"({rules}) IS NOT TRUE")
    return f"CASE WHEN {' OR '.join(unchanged_tests)}\nTHEN {columns[output_index]}\nELSE {repaired}\nEND"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _format_double(value: float) -> str:
    """Return a literal with an exponent, without which DuckDB would parse it as DECIMAL and round it again."""
    text = repr(float(value))
    if np.isinf(value):
        return f"'{text}'::DOUBLE"
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def _format_margin(task: Task, column: str) -> str:
    """Return the SQL equivalent of `task.to_margins` for the expression `column`."""
    floored = f"greatest({column}, {_format_double(task.margin_floor)})"
    if len(task.column_labels) > 1 or task.link == "log":
        return f"ln({floored})"
    return f"-ln(1 / least({floored}, {_format_double(1 - task.margin_floor)}) - 1)" if task.link == "logit" else column


def _format_correction(correction: Correction, margin: str, column_types: Mapping[str, str]) -> str:
    shift = _format_double(correction.offset)
    if correction.slope:
        shift += f" + {_format_double(correction.slope)} * {margin}"
    if not correction.definition.conditions:
        return shift
    return f"CASE WHEN {_format_rule(correction.definition, column_types)} THEN {shift} ELSE 0 END"


def _format_rule(rule: Rule, column_types: Mapping[str, str]) -> str:
    return " AND ".join(_format_condition(condition, column_types[condition.feature]) for condition in rule.conditions)


def _format_condition(condition: Condition, column_type: str) -> str:
    value = CAST_TEMPLATES[column_type].format(quote_identifier(condition.feature))
    if isinstance(condition, Missing):
        return f"{value} IS NOT NULL" if condition.negated else f"{value} IS NULL"
    if isinstance(condition, InLevels):
        levels = ", ".join(_format_level(level, column_type) for level in condition.levels)
        test = f"{value} {'NOT IN' if condition.negated else 'IN'} ({levels})"
    else:
        separator, operators = (" OR ", ("<=", ">")) if isinstance(condition, Outside) else (" AND ", (">", "<="))
        test = separator.join(
            f"{value} {operator} {_format_edge(edge, column_type)}"
            for operator, edge in zip(operators, (condition.low, condition.high), strict=True)
            if edge is not None
        )
    return f"({test} OR {value} IS NULL)" if condition.or_missing else f"({test})"


def _format_level(level: str, column_type: str) -> str:
    """Return `level` as a literal of `column_type`. A string literal cannot contain NUL, so that is concatenated."""
    if column_type == "numeric":
        return _format_double(float(level))
    if column_type == "boolean":
        return str(level == "True")
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in level.split("\0"))


def _format_edge(edge: Edge, column_type: str) -> str:
    if isinstance(edge, pd.Timestamp):
        return f"TIMESTAMP '{edge}'"
    return _format_double(float(np.float32(edge)) if column_type == "single" else edge)
