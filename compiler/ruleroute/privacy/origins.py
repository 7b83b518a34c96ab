"""The tables that a stored run's rows came from. Their marks hold for those rows, however late they are made."""

import re

from ruleroute.model.names import TableName
from ruleroute.store.archive import Archive

_REPLAY = re.compile(r"runs? (\d+(?:, \d+)*)")


def origins(archive: Archive, run_id: int, table: str) -> set[TableName]:
    """Behind any replays. A run that has been pruned stands for a table that is gone."""
    found: set[TableName] = set()
    pending = [run_id]
    seen = {run_id}
    while pending:
        run = pending.pop()
        if not (results := [result for result in archive.results(run) if result.table_name == table]):
            # `apply` has no results, and takes rows from the table itself.
            if all(logged.run_id != run for logged in archive.runs()):
                found.add(TableName("pruned", f"run {run}"))
        elif results[0].partial and (replay := _REPLAY.fullmatch(results[0].source_name)):
            earlier = {*map(int, replay[1].split(", "))} - seen
            seen |= earlier
            pending += earlier
        elif results[0].source_name != table and not archive.is_from_files(run, table):
            schema, _, name = results[0].source_name.partition(".")
            found.add(TableName(schema, name))
    if found and archive.is_from_files(run_id, table):
        return set()
    return found
