"""What tracing columns needs to know of Spark's scripts and functions."""

from ruleroute.engine.lineage import Function, LineageFacts, ScriptSyntax
from ruleroute.model.schema import Schema

_FUNCTIONS = {
    **dict.fromkeys(
        """abs add_months array array_contains array_size btrim cast ceil char_length coalesce concat concat_ws
        current_date current_timestamp date date_add date_format date_sub date_trunc datediff day element_at floor
        greatest hash hour if ifnull initcap instr lcase least left length lower lpad ltrim md5 minute month
        named_struct now nullif nvl quarter regexp_extract regexp_like regexp_replace replace right round rpad rtrim
        sha sha1 sha2 size split split_part struct substr substring to_date to_timestamp trim trunc try_add try_divide
        try_multiply try_subtract ucase upper xxhash64 year""".split(),
        Function.SCALAR,
    ),
    **dict.fromkeys(
        """any_value approx_count_distinct avg collect_list collect_set count count_if dense_rank first lag last lead
        max max_by median min min_by rank row_number stddev sum""".split(),
        Function.AGGREGATE,
    ),
    **dict.fromkeys(("explode", "explode_outer", "inline", "posexplode"), Function.SET),
}


def _function(name: tuple[str, ...], schema: Schema) -> Function | None:
    """Only the usual ones are known without a session. Any other counts as the user's own."""
    return _FUNCTIONS.get(name[0]) if len(name) == 1 else None


LINEAGE = LineageFacts(
    "spark",
    _function,
    hashing=frozenset("hash md5 sha sha1 sha2 xxhash64".split()),
    keeping=frozenset("btrim lcase lower ltrim rtrim trim ucase upper".split()),
    by_date_part=frozenset(),
    recurses_unasked=False,
    looks_in_own_schema=False,
    system_columns=frozenset(["_metadata"]),
    upsert_alias=None,
    temporary_prefixes={},
    quoting_tables=r"system\.query\.history",
    syntax=ScriptSyntax(
        quoted_name=r"(?:`[^`]*+`)++",
        string=r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""",
        body=None,
        routine=r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?FUNCTION\b",
        modifier=r"GLOBAL|TEMP|TEMPORARY|EXTERNAL",
        create_option=r"USING\s+\w+|WITH\s+SCHEMA\s+(?:TYPE\s+)?\w+|(?:TBLPROPERTIES|OPTIONS|PARTITIONED\s+BY)\s*\([^()]*\)",
        insert_option=r"PARTITION\s*\([^()]*\)",
        write_option=r"WITH\s+SCHEMA\s+EVOLUTION",
        ending=r"DISTRIBUTE\s+BY\s[^()]*",
        changes_path=r"USE\b|SET\s+CATALOG\b",
        executes=r"EXECUTE",
        hands_over=(r"(?:(?P<schema>{part})\.)?{part}\s+RENAME\s+TO\s+(?P<name>{part})",),
        may_hand_over=r"ALTER\s+(?:TABLE|VIEW)",
        creates_function=r"CREATE\s+(?:OR\s+REPLACE\s+)?FUNCTION",
        creates_synonym=None,
        alters_values=r"RENAME\b|SET\s+LOCATION\b",
        renames=r"\bRENAME\b",
        renames_table=r"RENAME\s+TO\b",
        insert_source=r"FROM|TABLE",
        script_word=r"CACHE|MSCK|REFRESH",
    ),
)
