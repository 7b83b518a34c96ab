"""Has the cluster write the two halves and the findings. It replaces nothing, since a folder may be anybody's."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ruleroute.checks.halves import left_out_of_passed
from ruleroute.diagnostics import Diagnostic, Place, refusal
from ruleroute.engine.cluster import Cluster, ClusterBatch, ScansInPlace
from ruleroute.engine.session import Batch
from ruleroute.model.halves import Half
from ruleroute.model.names import TableName
from ruleroute.model.results import Run
from ruleroute.support.progress import report

_SUFFIX = ".parquet"
_URL = re.compile(r"[A-Za-z][\w+.-]+:/")


def located(path: str) -> str:
    """A relative path is taken from here, and not from wherever the cluster was started."""
    return (path if _URL.match(path) else str(Path(path).absolute())).rstrip("/")


class _Output(NamedTuple):
    table: TableName
    half: Half
    path: str


@dataclass(frozen=True)
class ClusterOutputs:
    halves: Sequence[_Output]
    findings: str | None
    # The halves hold the values as they came, so PII too.
    is_private: bool

    @classmethod
    def planned(
        cls,
        cluster: Cluster,
        tables: Sequence[TableName],
        inputs: Sequence[Path],
        session: ScansInPlace,
        *,
        is_private: bool,
    ) -> "ClusterOutputs":
        """Before the run. Raises InputError for a place that will not do."""
        # The passing rows come last, so that they are never there without the others.
        wanted = sorted(cluster.halves.items(), key=lambda item: item[0] is Half.PASSED)
        halves = [output for half, path in wanted for output in _outputs(half, path, tables)]
        findings = cluster.findings and located(cluster.findings)
        paths = [*(output.path for output in halves), *filter(None, [findings])]
        read = [os.path.realpath(path) for path in inputs]
        for at, path in enumerate(paths):
            if any(_is_within(path, other) or _is_within(other, path) for other in paths[:at]):
                raise refusal("two outputs share this place", Place(path), "Give each its own.")
            if any(_is_within(os.path.realpath(path), folder) for folder in read):
                raise refusal("the run reads this place, so it is not written", Place(path), "Choose another.")
            session.require_new(path)
        return cls(halves, findings, is_private)

    def write(self, batch: Batch, run: Run) -> list[str]:
        """Gives warnings of the rows that are in neither half."""
        assert isinstance(batch, ClusterBatch)
        results = {result.table: result for result in run.tables}
        if self.findings:
            report(f"Writing {self.findings}")
            count = sum(rule.findings for result in run.tables for rule in result.rules)
            batch.write(batch.findings(run.tables), self.findings, count)
        warnings = []
        for table, half, path in self.halves:
            result = results[str(table)]
            repeats = batch.tally(table).repeated
            count = result.rows.rejected
            if half is Half.PASSED:
                half, count = (Half.NONE, 0) if result.blocked else (half, result.rows.passed - repeats)
                if said := left_out_of_passed(result, repeats):
                    warnings.append(str(Diagnostic(said, Place(path), is_error=False)))
            report(f"Writing {path}")
            batch.write(batch.half(table, half), path, count)
            if self.is_private:
                with suppress(OSError):  # it is not on this machine, or is the cluster's own
                    Path(path.removeprefix("file:")).chmod(0o700)
        return warnings


def require_parquet(path: str, option: str) -> None:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix in (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx"):
        remedy = f"End it in {_SUFFIX}, or name a folder."
        raise refusal(f"on a cluster, {option} is written as Parquet", Place(path), remedy)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _outputs(half: Half, written: str, tables: Sequence[TableName]) -> Iterator[_Output]:
    path = located(written)
    is_folder = not path.lower().endswith(_SUFFIX)
    if not is_folder and len(tables) > 1:
        said = f"--{half.name.lower()} names one table's rows, and the run has several tables"
        raise refusal(said, remedy="Name a folder, or one table.")
    names = [table.name for table in tables]
    for table in tables:
        stem = table.name if names.count(table.name) == 1 else str(table)
        yield _Output(table, half, f"{path}/{stem.replace('/', '_')}{_SUFFIX}" if is_folder else path)
