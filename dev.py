"""Sets up .venv in this checkout, then runs one thing in it.

python3 dev.py demo
python3 dev.py test [PYTEST ARGUMENTS]
python3 dev.py spark [PYTEST ARGUMENTS]
python3 dev.py oldest [PYTEST ARGUMENTS]
python3 dev.py peers [PYTEST ARGUMENTS]
python3 dev.py lint
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / "bin"
OLDEST = ROOT / ".venv" / "oldest"
PARALLEL = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
# Other tools, each in an environment of its own. Those that run a task need ruleroute too.
PEERS = {
    "dbt": ["dbt-core==1.11.*", "dbt-postgres==1.11.*"],
    "airflow": ["apache-airflow>=3,<4", "--editable", "."],
    "dagster": ["dagster", "--editable", "."],
}
PEER_TESTS = ["tests/test_pipelines.py", "tests/compiler/interop/test_beside_dbt.py"]
SPARK_TESTS = ["tests/dialects/spark", "tests/compiler/engine/test_conformance.py"]

# For each task: the extras that it needs, and its commands.
TASKS = {
    "demo": ("demo", [["ruleroute", "demo"]]),
    "test": ("demo,test", [["pytest", *PARALLEL]]),
    "spark": ("demo,spark,test", [["pytest", "--spark", *SPARK_TESTS]]),
    "oldest": ("oldest", [[str(OLDEST / "bin" / "pytest"), *PARALLEL]]),
    "peers": ("demo,test", [["pytest", "--slow", *PEER_TESTS]]),
    "lint": ("lint", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def install(extras: str) -> None:
    stamp, project = BIN.parent / f"installed-{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print("Setting up .venv ...", file=sys.stderr)
    if not (BIN / "pip").exists():
        venv.create(BIN.parent, with_pip=True, symlinks=True)
    run(["pip", "install", "--quiet", "--no-compile", "--editable", f".[{extras}]"])
    stamp.write_bytes(project)


def install_oldest() -> None:
    """Anew each time, since uv keeps whatever version it finds installed. That takes seconds."""
    run(["uv", "venv", "--quiet", "--clear", "--seed", "--python", sys.executable, str(OLDEST)])
    options = ["--python", str(OLDEST), "--resolution", "lowest-direct", "--compile-bytecode"]
    run(["uv", "pip", "install", *options, "--editable", ".[demo,test]"])


def install_peers() -> None:
    for name, packages in PEERS.items():
        if os.environ.get(variable := f"RULEROUTE_TEST_{name.upper()}"):
            continue
        folder = BIN.parent / "peers" / name
        print(f"Setting up {name} ...", file=sys.stderr)
        if not (folder / "bin" / "pip").exists():
            venv.create(folder, with_pip=True, symlinks=True)
        run([str(folder / "bin" / "pip"), "install", "--quiet", *packages])
        os.environ[variable] = str(folder / "bin" / name)


def run(command: list[str]) -> None:
    program = BIN / command[0]
    environment = {**os.environ, "PATH": f"{program.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    # The tests start hundreds of processes, and each would compile the packages again.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    if code := subprocess.run([program, *command[1:]], cwd=ROOT, env=environment, check=False).returncode:
        sys.exit(code)


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit("ruleroute needs Python 3.11 or later.")
    extras, commands = TASKS[arguments[0]]
    install(extras)
    if arguments[0] == "oldest":
        install_oldest()
    if arguments[0] == "peers":
        install_peers()
    for command in commands:
        run([*command, *arguments[1:]])


if __name__ == "__main__":
    main(sys.argv[1:])
