"""Sets up .venv in this checkout, then runs one thing in it.

python3 dev.py demo
python3 dev.py test [PYTEST ARGUMENTS]
python3 dev.py lint
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / "bin"

# For each task: the extras that it needs, and its commands.
TASKS = {
    "demo": ("demo", [["ruleroute", "demo"]]),
    "test": ("demo,test", [["pytest", "--numprocesses=auto", "--maxprocesses=4"]]),
    "lint": ("lint", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def install(extras: str) -> None:
    stamp, project = BIN.parent / f"installed-{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print("Setting up .venv ...", file=sys.stderr)
    if not (BIN / "pip").exists():
        venv.create(BIN.parent, with_pip=True, symlinks=True)
    run(["pip", "install", "--quiet", "--editable", f".[{extras}]"])
    stamp.write_bytes(project)


def run(command: list[str]) -> None:
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}"}
    if code := subprocess.run([BIN / command[0], *command[1:]], cwd=ROOT, env=environment, check=False).returncode:
        sys.exit(code)


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit("ruleroute needs Python 3.11 or later.")
    extras, commands = TASKS[arguments[0]]
    install(extras)
    for command in commands:
        run([*command, *arguments[1:]])


if __name__ == "__main__":
    main(sys.argv[1:])
