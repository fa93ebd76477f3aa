"""Run the commands of docs/tutorial.md in an empty directory, and write each one's output under it."""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE_PATH = Path(__file__).parents[1] / "docs" / "tutorial.md"
BLOCK_PATTERN = re.compile(r"(?s)```(python|console)\n(.*?)```")


def run_command(command: str, working_directory: str) -> str:
    program, *arguments = shlex.split(command)
    prefix = [sys.executable, "-m", program] if program == "whywhere" else [program]
    process = subprocess.run([*prefix, *arguments], cwd=working_directory, capture_output=True, text=True)
    if process.returncode > 1:
        raise SystemExit(f"{command}: {process.stderr}")
    return f"$ {command}\n{process.stdout.strip()}\n"


def refresh_block(block: re.Match[str], working_directory: str) -> str:
    if block[1] == "python":
        subprocess.run([sys.executable, "-c", block[2]], cwd=working_directory, check=True)
        return block[0]
    commands = re.findall(r"(?m)^\$ (.*)$", block[2])
    return f"```console\n{''.join(run_command(command, working_directory) for command in commands)}```"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        text = BLOCK_PATTERN.sub(
            lambda block: refresh_block(block, temporary_directory), PAGE_PATH.read_text(encoding="utf-8")
        )
    PAGE_PATH.write_text(text, encoding="utf-8")
