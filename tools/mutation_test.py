"""Apply random single mutations to source files, and list those that the given tests do not detect.

    python -m tools.mutation_test --sources src/whywhere/stats --tests tests/stats --count 20

The mutations are made in a temporary copy of src/. Each swaps an operator, doubles a number, or halves a return value.
"""

import argparse
import ast
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

TIMEOUT_SECONDS = 300
SWAPPED_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult}
REVERSED_COMPARISONS = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
SWAPPED_FUNCTIONS = {"min": "max", "max": "min"}


@dataclass(frozen=True)
class Mutation:
    path: Path
    node: ast.expr
    replacement: ast.expr

    def __str__(self) -> str:
        return f"{self.path}:{self.node.lineno}: {ast.unparse(self.node)} -> {ast.unparse(self.replacement)}"

    def apply(self, source: bytes) -> bytes:
        """Return `source` with the node replaced."""
        lines = source.splitlines(keepends=True)
        start = sum(map(len, lines[: self.node.lineno - 1])) + self.node.col_offset
        end = sum(map(len, lines[: self.node.end_lineno - 1])) + self.node.end_col_offset
        return source[:start] + f"({ast.unparse(self.replacement)})".encode() + source[end:]


def mutate_expression(node: ast.AST) -> ast.expr | None:
    """Return a mutated form of `node`, or None if no mutation applies to it."""
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in SWAPPED_OPERATORS:
            return ast.BinOp(left, SWAPPED_OPERATORS[type(operator)](), right)
        case ast.Compare(left, [operator], comparators) if type(operator) in REVERSED_COMPARISONS:
            return ast.Compare(left, [REVERSED_COMPARISONS[type(operator)]()], comparators)
        case ast.Call(ast.Name(name), arguments, keywords) if name in SWAPPED_FUNCTIONS:
            return ast.Call(ast.Name(SWAPPED_FUNCTIONS[name]), arguments, keywords)
        case ast.Constant(float(value)) if value:
            return ast.Constant(2 * value)
    return None


def iter_mutations(path: Path) -> Iterator[Mutation]:
    """Yield each mutation of an expression inside a function of the file at `path`."""
    tree = ast.parse(path.read_bytes())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    nodes = dict.fromkeys(node for function in functions for statement in function.body for node in ast.walk(statement))
    for node in nodes:
        if replacement := mutate_expression(node):
            yield Mutation(path, node, replacement)
    for function in functions:
        last_statement = function.body[-1]
        if isinstance(last_statement, ast.Return) and ast.unparse(function.returns) == "float":
            yield Mutation(path, last_statement.value, ast.BinOp(last_statement.value, ast.Div(), ast.Constant(2)))


def run_tests(test_paths: list[str], source_directory: Path) -> bool:
    """Return whether the tests pass on the package in `source_directory`. A timeout counts as a failure."""
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *test_paths]
    try:
        return subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, nargs="+", required=True, help="files or directories under src/")
    parser.add_argument("--tests", nargs="+", required=True)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = [path for source in arguments.sources for path in sorted(source.rglob("*.py")) or [source]]
    candidates = [mutation for path in paths for mutation in iter_mutations(path)]
    mutations = random.Random(arguments.seed).sample(candidates, min(arguments.count, len(candidates)))
    survivor_count = 0
    with TemporaryDirectory() as directory:
        source_directory = shutil.copytree("src", Path(directory, "src"))
        if not run_tests(arguments.tests, source_directory):
            raise SystemExit("the tests fail without any mutation")
        for mutation in mutations:
            copied_path = Path(directory, mutation.path)
            source = copied_path.read_bytes()
            copied_path.write_bytes(mutation.apply(source))
            has_survived = run_tests(arguments.tests, source_directory)
            copied_path.write_bytes(source)
            survivor_count += has_survived
            print("SURVIVED" if has_survived else "detected", mutation, flush=True)
    print(f"{survivor_count} of {len(mutations)} mutations survived, sampled from {len(candidates)}")


if __name__ == "__main__":
    main()
