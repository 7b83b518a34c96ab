"""SQL that a database holds or is sent, as a source of joins."""

from dataclasses import dataclass, field

from ruleroute.model.names import TableName


@dataclass(frozen=True, slots=True)
class Query:
    # A noun phrase for a message, such as "the view public.v". It never has any of the text.
    origin: str
    # It can hold personal data.
    sql: str = field(repr=False)
    # The schemas in which a bare name is looked up first.
    path: tuple[str, ...] = ()
    # The table that a trigger, a rule or a policy is on, and the names by which it knows that table's rows.
    table: TableName | None = None
    rows: tuple[str, ...] = ()
    # It is no statement, but a test of a row of `table`.
    is_condition: bool = False
    # Any of its strings may be run as SQL.
    is_routine: bool = False
    parameters: tuple[str, ...] = ()
