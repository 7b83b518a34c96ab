"""Takes the README's picture of the report, from the sixty days that the tests play.

python tests/scripts/screenshot_report.py [FOLDER]

With FOLDER, the whole page in light, in dark and on a phone goes there too.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import psycopg

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

import browser  # noqa: E402
import ruleroute  # noqa: E402
import sixty_days  # noqa: E402
from ruleroute_postgres.server import throwaway_server  # noqa: E402
from support import Database, Workspace  # noqa: E402

shots = {ROOT / "docs/report.png": {"width": 1100, "height": 1370}}
for folder in map(Path, sys.argv[1:]):
    shots[folder.resolve() / "dark.png"] = {"width": 1200, "height": 1500, "scheme": "dark"}
    shots[folder.resolve() / "phone.png"] = {"width": 375, "height": 2300}

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), throwaway_server() as server:
    with psycopg.connect(server.url(), autocommit=True) as connection:
        sixty_days.play(Database(server, "postgres", connection), Workspace(Path(scratch)))
    page = Path(ruleroute.report(db=server.url()).path)
    with browser.chromium() as driver:
        for path, view in shots.items():
            browser.visit(driver, page, **view)
            driver.save_screenshot(path)
