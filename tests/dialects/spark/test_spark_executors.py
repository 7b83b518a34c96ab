"""On executors of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT


@pytest.mark.slow
@pytest.mark.spark
def test_a_lost_executor_is_an_error_or_costs_nothing_and_never_gives_other_rows(tmp_path):
    command = [sys.executable, Path(__file__).with_name("killed_executor.py"), tmp_path]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(
        command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=500, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    outcomes = json.loads(done.stdout.splitlines()[-1])
    assert outcomes.pop("while_reading") in ("exact", "lost")  # by how soon Spark notices
    assert outcomes == {
        "while_reading, with scratch": "exact",
        "before_the_rules": "lost",
        "before_the_rules, with scratch": "exact",
        "afterwards": "lost",
        "afterwards, with scratch": "exact",
        "killed": 6,
    }
