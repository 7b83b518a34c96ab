"""Times ruleroute against SQL by hand, against its peers and against itself, on a throw-away PostgreSQL.

python tests/benchmarks/speed [SUITE...] [--venvs FOLDER] [--rows N] [--rounds N] [--chart FILE]

docs/performance.md says what is compared, and how to install the peers.
"""

import argparse
import compileall
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from bench import Bench, Timer
from suites import SUITES

import ruleroute
import ruleroute_duckdb
import ruleroute_postgres
from ruleroute_postgres.server import Server, throwaway_server

_CHARTED = {
    "orders: check": "ruleroute check",
    "orders: tuned SQL": "Tuned SQL",
    "orders: a statement per rule": "A statement per rule",
    "soda": "Soda (counts only)",
    "dbt": "dbt, storing failures",
    "gx": "Great Expectations",
}


@dataclass
class Run:
    server: Server
    timer: Timer
    folder: Path
    rows: int
    venvs: Path | None
    benches: dict = field(default_factory=dict)

    def bench(self, workload, rows):
        if (workload.name, rows) not in self.benches:
            self.benches[workload.name, rows] = Bench(self.server, self.timer, self.folder, workload, rows)
        return self.benches[workload.name, rows]


def draw(timer, rows, path):
    import pygal  # only --chart needs it

    bars = sorted(
        ((timer.median(name), label) for name, label in _CHARTED.items() if name in timer.seconds), reverse=True
    )
    style = pygal.style.Style(
        background="white",
        font_family="sans-serif",
        label_font_size=14,
        guide_stroke_color="#ddd",
        major_guide_stroke_color="#ddd",
        major_label_font_size=14,
        opacity=1,
    )
    chart = pygal.HorizontalBar(
        title=f"Seconds for {rows:,} rows and 40 rules",
        width=720,
        height=280,
        show_legend=False,
        style=style,
        js=[],
        no_prefix=True,
    )
    chart.x_labels = [f"{label}: {seconds:.1f}" for seconds, label in bars]
    chart.add(
        "", [{"value": seconds, "color": "#245fb8" if "ruleroute" in label else "#9db1cc"} for seconds, label in bars]
    )
    chart.render_to_file(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--venvs", type=lambda text: Path(text).resolve(), help="holds dbt/, soda/ and gx/")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", help="an SVG file for the times of the suites `check` and `peers`")
    options = parser.parse_args()
    if unknown := set(options.suites) - SUITES.keys():
        parser.error(f"there is no suite {min(unknown)}")
    # An installed package has its bytecode, as the peers do. A checkout may not.
    for package in (ruleroute, ruleroute_duckdb, ruleroute_postgres):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with throwaway_server() as server, tempfile.TemporaryDirectory() as folder:
        run = Run(server, Timer(options.rounds), Path(folder), options.rows, options.venvs)
        version = server.psql(server.url(), "-Atc", "SHOW server_version").stdout.strip()
        print(
            f"PostgreSQL {version}, {os.cpu_count()} cores, {options.rows:,} rows, medians of {options.rounds} rounds"
        )
        for name in options.suites or SUITES:
            print(name, flush=True)
            for one, other in SUITES[name](run):
                wall, cpu = run.timer.ratios(one, other)
                print(f"  {wall:6.2f}  CPU {cpu:5.2f}  {one}  /  {other}", flush=True)
        if options.chart:
            draw(run.timer, options.rows, options.chart)


main()
