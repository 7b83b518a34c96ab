"""Writes fixtures/releases/COMMIT with the code of that commit, installed outside this checkout.

    python tests/scripts/record_release.py COMMIT OLDEST_PG_BIN NEWEST_PG_BIN

The folder's `project` is the input. If it has none, that of the latest release is copied.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASES = ROOT / "fixtures" / "releases"


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def prepare_folder(commit: str) -> Path:
    folder = RELEASES / git("rev-parse", "--short=7", f"{commit}^{{commit}}").decode().strip()
    if not (folder / "project").exists():
        earlier = (project.parent.name for project in RELEASES.glob("*/project"))
        latest = max(earlier, key=lambda name: int(git("rev-list", "--count", name)))
        shutil.copytree(RELEASES / latest / "project", folder / "project")
    shutil.rmtree(folder / "written", ignore_errors=True)
    for dump in folder.glob("postgres*.sql"):
        dump.unlink()
    return folder


def main(commit: str, oldest: str, newest: str) -> int:
    folder = prepare_folder(commit)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "RULEROUTE_"))}
    environment["PYTHONPATH"] = str(ROOT / "tests")
    with tempfile.TemporaryDirectory() as scratch:
        checkout, python = Path(scratch, "checkout"), Path(scratch, "venv", "bin", "python")
        checkout.mkdir()
        subprocess.run(["tar", "-x", "-C", checkout], input=git("archive", commit), check=True)
        venv.create(python.parent.parent, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", checkout], check=True)
        command = [python, "-m", "releases.record", folder, checkout, Path(oldest).resolve(), Path(newest).resolve()]
        return subprocess.run(command, cwd=scratch, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
