"""dbt's own generic tests, those of dbt_constraints, and the way to the others."""

import re
from collections.abc import Mapping

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers.dbt import expectations, utils
from ruleroute.interop.importers.dbt.calls import Call, Translator, configured, refuse_calls
from ruleroute.interop.importers.dbt.relations import Relations
from ruleroute.interop.importers.draft import Test
from ruleroute.interop.importers.forms import Form, Forms
from ruleroute.interop.importers.items import Item


def translate(
    test: Test, name: str, arguments: Mapping[str, Item], config: Mapping[str, Item], relations: Relations
) -> None:
    assert test.table
    absent = Item(None, test.place)
    test.schema = None
    if not config.get("enabled", absent).flag(True):
        raise refusal("it is disabled")
    if name.startswith("expect_"):
        name = f"dbt_expectations.{name}"
    if not (translator := _TESTS.get(name)):
        raise refusal(expectations.why_not(name) or "ruleroute does not know this test")
    if macro := relations.macros.get(f"test_{name.rpartition('.')[2]}"):
        raise refusal(f"the project has its own macro {macro}, which is never run")
    for key, argument in arguments.items():
        refuse_calls(key, argument)
    forms = Forms(relations.draft.dialect, test.table).within(config.get("where", absent))
    call = Call(forms, relations, arguments, absent)
    if name.startswith("dbt_expectations.") and name.partition(".")[2] not in expectations.OWN_CONDITION:
        call.forms = forms.within(call["row_condition"])
    form = translator(call)
    if unread := [key for key in arguments if key not in call.read and arguments[key] and key != "column_name"]:
        raise arguments[unread[0]].refusal("has no translation here")
    column = re.fullmatch(r'"?(\w+)"?', call["column_name"].written) if call["column_name"] else None
    short = re.sub(r"^expect_(column_)?(values_)?(to_)?(be_)?", "", name.rpartition(".")[2])
    test.stem = f"{column[1]}_{short}" if column else short
    test.rules = configured(test, call.forms, form, config)


def _accepted_values(call: Call) -> Form:
    forms = call.forms
    column = call.column
    quoted = call.flag("quote", True)
    values = call.values("values", quoted=quoted)
    if quoted or not values:
        return forms.by_value(forms.listed(column, [call.text(v) for v in call["values"].items if v]), column)
    return forms.by_value(forms.holds(f"{column} IN ({', '.join(values)})"), column)


def _first(call: Call, *names: str) -> list[str]:
    """The columns under whichever of these arguments is given."""
    exact = call.flag("quote_columns")
    # All are read, or the others would count as arguments without a translation.
    given = [call.columns(name, exact=exact) for name in names]
    return next((columns for columns in given if columns), [])


def _named(call: Call, form: Form) -> Form:
    if call["constraint_name"]:
        form.rules[0]["constraint"] = call.forms.named(call["constraint_name"].text)
    return form


def _foreign_key(call: Call) -> Form:
    parent = call.table("pk_table_name" if call["pk_table_name"] else "to")
    own = _first(call, "fk_column_names", "fk_column_name", "column_name")
    return _named(call, call.forms.reference(own, parent, _first(call, "pk_column_names", "pk_column_name", "field")))


_TESTS: dict[str, Translator] = {
    "not_null": lambda c: c.forms.not_null(c.column),
    "unique": lambda c: c.forms.unique([c.column]),
    "accepted_values": _accepted_values,
    "relationships": lambda c: c.forms.reference([c.column], c.table("to"), [c.forms.column(c["field"].text)]),
    "dbt_constraints.primary_key": lambda c: _named(c, c.forms.primary_key(_first(c, "column_names", "column_name"))),
    "dbt_constraints.unique_key": lambda c: _named(
        c, c.forms.unique(_first(c, "column_names", "column_name"), nulls_equal=True)
    ),
    "dbt_constraints.foreign_key": _foreign_key,
    **{f"dbt_utils.{name}": translator for name, translator in utils.TESTS.items()},
    **{f"dbt_expectations.{name}": translator for name, translator in expectations.TESTS.items()},
}
