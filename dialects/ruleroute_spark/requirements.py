"""What Spark needs on this machine. Asking imports nothing of it."""

import os
import re
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from ruleroute.diagnostics import refusal

_JAVA = 17
_PYSPARK = 4


def require_pyspark() -> None:
    remedy = "Run: pip install 'ruleroute[spark]'"
    if not find_spec("pyspark"):
        raise refusal("a run on Spark needs pyspark, which is not installed", remedy=remedy)
    try:
        installed = version("pyspark")
    except PackageNotFoundError:  # a platform brings its own
        return
    if int(installed.partition(".")[0]) < _PYSPARK:
        raise refusal(f"a run on Spark needs pyspark {_PYSPARK}, and {installed} is installed", remedy=remedy)


def require_java() -> None:
    """Only to start Spark here. Spark Connect needs none."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    remedy = f"Install Java {_JAVA}, and set JAVA_HOME to it. Or use Spark Connect, which needs none: --db sc://host."
    if java is None:
        place = f"JAVA_HOME ({home}) has none" if home else "there is none on the PATH"
        raise refusal(f"Spark needs Java {_JAVA} or later, and {place}", remedy=remedy)
    said = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', said)
    if not found or int(found[1]) < _JAVA:
        has = f"is Java {found[1]}" if found else "does not run"
        raise refusal(f"Spark needs Java {_JAVA} or later, and {java} {has}", remedy=remedy)
