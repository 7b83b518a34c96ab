"""Works out what a replay reads, from what its runs have stored."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeVar

from ruleroute.diagnostics import InputError, refusal
from ruleroute.model.conventions import Conventions
from ruleroute.model.entries import with_mates
from ruleroute.model.names import TableName
from ruleroute.model.replays import NEED_SNAPSHOT, ONE_AT_A_TIME, ChosenRow, ReplayFeed, StoredSource
from ruleroute.model.results import FAILS_RULE
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.privacy.origins import origins
from ruleroute.store.archive import Archive

T = TypeVar("T")


@dataclass(frozen=True)
class Replay:
    """Of one table."""

    run_ids: tuple[int, ...]
    sources: Sequence[StoredSource]
    masked: set[str] = field(default_factory=set)
    origins: set[TableName] = field(default_factory=set)
    unnoted_load: int | None = None
    latest_load: int | None = None
    chosen: tuple[ChosenRow, ...] | None = None

    @property
    def name(self) -> str:
        noun = "runs" if len(self.run_ids) > 1 else "run"
        return f"{noun} {', '.join(map(str, self.run_ids))}"

    def beside(self, other: "Replay | None") -> "Replay":
        """Raises InputError unless the two can be one batch."""
        both = Replay((*self.run_ids, *other.run_ids), (*self.sources, *other.sources)) if other else self
        both.as_stored((), Column("", "", ""))
        return both

    def feed(self, target: Table, text: Column, computed_from: Collection[str]) -> ReplayFeed:
        """A correction is any text, so its column is text too, unless a `from` computes with it."""
        feed = self.as_stored(target.columns, text)
        changed = {name for row in self.chosen or () if row.correction for name in row.correction.changed}
        added = changed - feed.columns.keys()
        texts = {name: replace(text, name=name) for name in sorted(added | (changed - {*computed_from}))}
        return replace(feed, columns={**feed.columns, **texts}, omitted=feed.omitted | added)

    def as_stored(self, target: Iterable[str], text: Column) -> ReplayFeed:
        """The rows of several runs are one batch, so they must have been read alike."""
        sources = [source for source in self.sources if source.awaits] or self.sources[:1]
        if len({(source.columns is None, source.conventions is None) for source in sources}) > 1:
            raise self._unlike("come from different kinds of run")
        own = [replace(text, name=name) for name in target]
        by_run = [{column.name: column for column in source.columns or own} for source in sources]
        columns: dict[str, Column] = {}
        for of_run in by_run:
            columns = self._union(columns, of_run, "have different types")
        omitted: set[str] = set()
        for source, of_run in zip(sources, by_run, strict=True):
            omitted.update(source.omitted, columns.keys() - of_run.keys())
        return ReplayFeed(
            self.run_ids,
            columns,
            mapped=sources[0].columns is not None,
            conventions=reduce(self._merged, (source.conventions or Conventions() for source in sources)),
            omitted=frozenset(omitted),
            unnoted_load=self.unnoted_load,
            latest_load=self.latest_load,
            chosen=self.chosen,
            knows_unused=sources[0].conventions is not None,
        )

    def _merged(self, one: Conventions, other: Conventions) -> Conventions:
        if (one.stated, one.settings) != (other.stated, other.settings):
            raise self._unlike("were read with different options or settings")
        unlike = "write their dates or numbers differently"
        orders = {
            column: self._union(one.date_orders.get(column, {}), other.date_orders.get(column, {}), unlike)
            for column in (*one.date_orders, *other.date_orders)
        }
        marks = self._union(one.decimal_marks, other.decimal_marks, unlike)
        unused = (*one.unused, *other.unused)
        point_is_usual = one.point_is_usual and other.point_is_usual
        return replace(one, date_orders=orders, decimal_marks=marks, unused=unused, point_is_usual=point_is_usual)

    def _union(self, one: Mapping[str, T], other: Mapping[str, T], unlike: str) -> dict[str, T]:
        if any(one[key] != other[key] for key in one.keys() & other.keys()):
            raise self._unlike(unlike)
        return {**one, **other}

    def _unlike(self, how: str) -> InputError:
        return refusal(f"the rows of {self.name} {how}", remedy=ONE_AT_A_TIME)


def find_replays(
    archive: Archive, wanted: Sequence[int], chosen: Sequence[TableName], existing: Schema
) -> dict[TableName, Replay]:
    """For the chosen tables, or else for all of which the runs have rows."""
    runs_of: dict[TableName, list[int]] = {name: [] for name in chosen}
    for run_id in sorted(set(map(archive.require_run, wanted))):
        for name in _tables_of(archive, run_id, chosen, existing):
            runs_of.setdefault(name, []).append(run_id)
    replays = {name: _replay(archive, str(name), run_ids) for name, run_ids in runs_of.items()}
    _require_mates(archive, replays)
    return replays


def chosen_replay(archive: Archive, table: str, rows: Sequence[ChosenRow]) -> Replay:
    return _replay(archive, table, sorted({row.run_id for row in rows}), tuple(rows))


def _require_mates(archive: Archive, replays: Mapping[TableName, Replay]) -> None:
    bound = archive.open_entries(only_bound=True)
    runs = {(str(name), source.run_id) for name, replay in replays.items() for source in replay.sources}
    own = {entry for entry in bound if entry[:2] in runs}
    if any(entry.awaits_snapshot for entry in own):
        raise refusal(f"some of these rows {NEED_SNAPSHOT}", remedy="For the others, give --replay open.")
    if others := sorted({entry.table for entry in with_mates(own, bound) - own}):
        said = f"some of these rows belong with open rows of {', '.join(others)}, and must not load without them"
        raise refusal(said, remedy="Give --replay open.")


def _tables_of(archive: Archive, run_id: int, chosen: Sequence[TableName], existing: Schema) -> list[TableName]:
    """Those of which the run has rows to replay. Raises InputError if there is none."""
    rejecting = archive.rejected_tables(run_id)
    _require_whole(archive, run_id)
    if not rejecting:
        remedy = "Only load and apply keep rejected rows."
        raise refusal(f"run {run_id} has put no rows into quarantine", remedy=remedy)
    if not chosen:
        names = {str(name): name for name in existing.names}
        if gone := sorted(rejecting - names.keys()):
            said = f"run {run_id} has rows for {gone[0]}, which no longer exists"
            raise refusal(said, remedy="Name the other tables.")
        return sorted(names[name] for name in rejecting)
    tables = sorted(name for name in chosen if str(name) in rejecting)
    if not tables:
        remedy = f"It has rows of {', '.join(sorted(rejecting))}."
        raise refusal(f"run {run_id} has put no rows of that table into quarantine", remedy=remedy)
    return tables


def _replay(archive: Archive, table: str, run_ids: list[int], chosen: tuple[ChosenRow, ...] | None = None) -> Replay:
    if not run_ids:
        raise refusal(f"no rows of {table} were put into quarantine by that run", remedy="Leave that table out.")
    unnoted = archive.latest_load(table, of_format_1=True)
    if unnoted is not None and unnoted <= run_ids[0]:  # only a later load can have newer rows
        unnoted = None
    sources = archive.sources(run_ids, table, follows=chosen is None)
    tables = {origin for run_id in run_ids for origin in origins(archive, run_id, table)}
    masked = archive.masked_columns(table)
    return Replay(tuple(run_ids), sources, masked, tables, unnoted, archive.latest_load(table), chosen)


def _require_whole(archive: Archive, run_id: int) -> None:
    """The quarantine has only the rejected rows, and a replay does not measure them as a batch."""
    holds = archive.holds(run_id)
    if archive.rejected_tables(run_id) and any(passed or FAILS_RULE in because for passed, because in holds):
        raise refusal(
            f"run {run_id} was held, so its rejected rows are only a part of a batch that has not been loaded",
            remedy="Mend the cause, and load the whole batch again.",
        )
