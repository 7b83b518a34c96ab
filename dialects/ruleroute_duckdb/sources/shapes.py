"""Surveys the ways in which a column of text is written."""

import re
from dataclasses import dataclass, field

from ruleroute.model.feeds import FileFeed
from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.spellings import NUMBER_LIKE, plain_pattern
from ruleroute_duckdb.connection import doing
from ruleroute_duckdb.sources.origins import Origins
from ruleroute_duckdb.sql.text import matches, quote

_MOST_SHAPES = 20_000
_FIRST = 200_000
# An exponent stays as it is, since it says how many digits there are.
_EXPONENT = "CASE WHEN contains(lower(written), 'e') THEN right(written, 4) ELSE '' END"
_SHAPE = f"translate(written, '123456789', '000000000') || {_EXPONENT}"


@dataclass
class Shapes:
    origins: Origins
    # By a feed's id and a column, if all its values are plain: one of each shape.
    _plain: dict[tuple[int, str], list[str]] = field(default_factory=dict)

    def of(self, feed: FileFeed, column: str, *, only_numbers: bool) -> dict[str, int]:
        """The shape of a plain value is told by its length, and by where its marks are."""
        pattern = plain_pattern(Family.DECIMAL if only_numbers else Family.TIMESTAMP)
        assert pattern
        values = self._values(feed, column, are_numbers=only_numbers)
        odd = f"CASE WHEN NOT {matches('written', pattern)} THEN {_SHAPE} END"
        shapes = (
            f"SELECT min(written) AS sample, sum(n) AS n, odd IS NULL AS is_plain\n"
            f"FROM (SELECT *, {odd} AS odd FROM ({values})) WHERE written IS NOT NULL\n"
            "GROUP BY odd, strlen(written), strpos(written, '.'), starts_with(written, '-')"
        )
        is_wanted = matches("sample", NUMBER_LIKE) if only_numbers else "true"
        query = f"SELECT *, {is_wanted} AS is_wanted, bool_and(is_plain) OVER () FROM ({shapes})"
        with doing(f"read {feed.name}"):
            found = self.origins.connection.rows(f"{query} ORDER BY is_wanted DESC, n DESC, 1 LIMIT {_MOST_SHAPES}")
        if all(are_plain for *_, are_plain in found):
            self._plain[id(feed), column] = [sample for sample, *_ in found]
        return {sample: count for sample, count, _, wanted, _ in found if wanted}

    def _values(self, feed: FileFeed, column: str, *, are_numbers: bool) -> str:
        """With their counts. It pays to look at each only once, but for numbers that do not repeat."""
        values = f"SELECT CAST({quote(column)} AS VARCHAR) AS written FROM ({self.origins.query(feed)})"
        first = f"SELECT approx_count_distinct(written) FROM ({values} LIMIT {_FIRST})"
        with doing(f"read {feed.name}"):
            if are_numbers and self.origins.connection.scalar(first) > _FIRST * 0.7:
                return f"SELECT written, 1 AS n FROM ({values})"
        return f"SELECT written, count(*) AS n FROM ({values}) GROUP BY 1"

    def are_known_to_match(self, feed: object, column: str, pattern: str) -> bool:
        """`pattern` is a plain one."""
        samples = self._plain.get((id(feed), column))
        return samples is not None and all(re.fullmatch(pattern, sample) for sample in samples)
