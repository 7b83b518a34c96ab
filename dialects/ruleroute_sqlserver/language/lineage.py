"""What tracing columns needs to know of T-SQL's scripts and functions."""

from ruleroute.engine.lineage import Function, LineageFacts, ScriptSyntax
from ruleroute.model.schema import Schema

_AGGREGATES = """approx_count_distinct approx_percentile_cont approx_percentile_disc avg checksum_agg count count_big
    grouping grouping_id max min product stdev stdevp sum var varp cume_dist dense_rank first_value lag last_value
    lead ntile percent_rank percentile_cont percentile_disc rank row_number""".split()
_READING = """containstable context_info freetexttable opendatasource openquery openrowset openxml
    session_context""".split()
_SETS = ("generate_series", "string_split")


def _function(name: tuple[str, ...], schema: Schema) -> Function | None:
    """A scalar function of the user's cannot be called without its schema."""
    if len(name) > 1 or name[0] in _READING:
        return None
    if name[0] in _AGGREGATES:
        return Function.AGGREGATE
    return Function.SET if name[0] in _SETS else Function.SCALAR


LINEAGE = LineageFacts(
    "tsql",
    _function,
    hashing=frozenset("hashbytes checksum binary_checksum".split()),
    keeping=frozenset("lower ltrim rtrim upper".split()),
    by_date_part=frozenset("date_bucket dateadd datediff datediff_big datename datetrunc".split()),
    recurses_unasked=True,
    looks_in_own_schema=True,
    system_columns=frozenset(),
    upsert_alias=None,
    temporary_prefixes={"global_": "##", "temporary": "#"},
    quoting_tables=r"(?:.*\.)?sys\.(?:dm_|query_store_).*",
    syntax=ScriptSyntax(
        quoted_name=r'(?:"[^"]*+")++|\[(?:[^]]|]])*+]',
        string=r"'[^']*+'",
        body=None,
        routine=r"(?:CREATE|ALTER)\s+(?:OR\s+ALTER\s+)?(?:PROC|PROCEDURE|FUNCTION|TRIGGER)\b",
        modifier=r"TOP\s*\([^()]*\)(?:\s*PERCENT)?",
        create_option=r"WITH\b\s*(?:\([^()]*\)|\w+(?:\s*,\s*\w+)*)",
        insert_option=r"WITH\s*\([^()]*\)",
        write_option=r"(?:(?<=INSERT)|(?<=UPDATE)|(?<=MERGE)|(?<=DELETE))\s+TOP\s*\([^()]*\)(?:\s*PERCENT)?"
        r"|(?<=\s)WITH\s*\([\w\s,]*\)",
        ending=r"WITH\s+CHECK\s+OPTION",
        changes_path=None,
        executes=r"EXEC|EXECUTE",
        may_hand_over=r"ALTER\s+(?:\w+\s+)?(?:TABLE|VIEW)|TRANSFER|sp_rename",
        creates_function=r"CREATE\s+(?:FUNCTION|AGGREGATE)",
        creates_synonym=r"CREATE\s+SYNONYM",
        alters_values=None,
        renames=None,
        renames_table=None,
        # @new and @old are what routines commonly call a row's values.
        insert_source=r"EXEC\w*|TABLE|NEW|OLD",
        script_word=None,
        statement_word=r"BREAK|CLOSE|COMMIT|CONTINUE|DEALLOCATE|EXEC|GO|GOTO|OPEN|PRINT|RAISERROR|ROLLBACK|THROW",
        hands_over=(
            r"SWITCH\s+(?:PARTITION\s+\S+\s+)?TO\s+(?:(?P<schema>{part})\.)?(?P<name>{part})",
            r"sp_rename\s[^']*'(?:(?P<schema>{part})\.)?{part}'\s*,[^']*'(?P<name>{part})",
            r"SCHEMA\s+(?P<schema>{part})\s+TRANSFER\s+(?:OBJECT::)?(?:{part}\.)?(?P<name>{part})",
        ),
    ),
)
