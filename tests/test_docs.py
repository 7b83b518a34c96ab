"""Runs the examples of the README and of docs/, each page on a database and in a folder of its own.

A `yaml` or `sql` block whose first line names a file is saved as that file. In a `console` block, each
command is run and must print what follows it. A `python` block is executed. RULEROUTE_DB is set from
the page's first mention of it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, assert_golden

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(yaml|sql|console|python)\n(.*?)^```$", re.M | re.S)
# Those of spark.md are run by the tests on Spark.
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text()) and page.name != "spark.md"]


@pytest.mark.any_version
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_print_what_the_page_shows(db, work, page):
    if page.name != "README.md" and not (os.environ.get("RULEROUTE_TEST_DOCS") or os.environ.get("UPDATE_GOLDEN")):
        pytest.skip("the examples of docs/ start a few hundred processes; set RULEROUTE_TEST_DOCS=1")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(db.server.bin), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PSQLRC": os.devnull}

    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns(".*"))

    def run(command):
        done = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        return done.returncode, "".join(f"{line.rstrip()}\n" for line in done.stdout.rstrip().splitlines())

    def replay(block):
        language, body = block.groups()
        if "RULEROUTE_DB" in block.string[: block.end()]:
            environment["RULEROUTE_DB"] = db.url
        if language == "console":
            commands = re.findall(r"^\$ (.*)", body, re.M)
            return "```console\n" + "".join(f"$ {line}\n{run(['sh', '-c', line])[1]}" for line in commands) + "```"
        if language == "python":
            assert run([sys.executable, "-c", body]) == (0, "")
        else:
            name = re.match(r"(?:#|--) (\S+\.\w+)\n", body)[1]
            assert not name.startswith("examples/") or (ROOT / name).read_text(encoding="utf-8") == body
            work.write(name, body)
        return block[0]

    assert_golden(page, BLOCK.sub(replay, page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
