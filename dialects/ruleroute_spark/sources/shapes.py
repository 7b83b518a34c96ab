"""Surveys the ways in which a column is written."""

from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.spellings import NUMBER_LIKE, plain_pattern
from ruleroute.sql.syntax import only_if
from ruleroute_spark.relations import Relations
from ruleroute_spark.sources.origins import Origin
from ruleroute_spark.sql.casts import as_text
from ruleroute_spark.sql.text import matches

_MOST_SHAPES = 20_000
_LONGEST = 200


def shapes(made: Relations, origin: Origin, column: str, *, only_numbers: bool) -> dict[str, int]:
    """One example of each. An exponent stays as it is, since it says how many digits there are."""
    written = as_text(origin.value(column), origin.columns[column].storage)
    values = f"SELECT left({written}, {_LONGEST}) AS written FROM {origin.relation}"
    exponent = only_if("contains(lower(written), 'e')", "right(written, 4)")
    is_plain = matches("written", plain_pattern(Family.DECIMAL if only_numbers else Family.TIMESTAMP) or "")
    is_wanted = matches("written", NUMBER_LIKE) if only_numbers else "written IS NOT NULL"
    query = (
        f"SELECT min(written), count(*) FROM ({values}) WHERE {is_wanted}\n"
        f"GROUP BY translate(written, '123456789', '000000000'), {exponent}, {is_plain}\n"
        f"ORDER BY 2 DESC, 1 LIMIT {_MOST_SHAPES}"
    )
    return dict(made.rows(query))
