"""Reads PII metadata: a column's and a table's, from a rule file or from dbt's `meta`, and a rule file's `pii`."""

from dataclasses import replace
from pathlib import Path

from ruleroute.diagnostics import InputError, refusal
from ruleroute.model.names import TableName
from ruleroute.model.privacy import (
    METHODS,
    SENSITIVITIES,
    STATUSES,
    Classification,
    ColumnName,
    Policy,
    RowSelection,
    Stewardship,
    Transformation,
)
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Fields, Sql

STEWARDSHIP_KEYS = ("protected", "row_access_domains", "row_access_dropped", "proposed_row_access", "row_selection")

_GIVEN = ("pii", "pii_category", "sensitivity", "masking_policy")


def read_classification(fields: Fields, sql: Sql) -> Classification:
    def word(key: str, words: tuple[str, ...]) -> str | None:
        return fields.get(key, read.choice(key.replace("_", " "), {word.replace("_", " "): word for word in words}))

    texts = (
        "pii_category",
        "masking_policy",
        "approved_by",
        "row_access_domain",
        "propagation_rule",
        "inherited_approval",
        "lineage_fingerprint",
    )
    return Classification(
        pii=fields.get("pii", read.flag),
        sensitivity=word("sensitivity", SENSITIVITIES),
        classification_status=word("classification_status", STATUSES),
        propagation_method=word("propagation_method", METHODS),
        propagated_from=tuple(fields.each("propagated_from", lambda value: _column(value, sql))),
        review_reason=fields.get("review_reason", read.text),
        **{key: fields.get(key, read.label) for key in texts},
    )


def read_stewardship(fields: Fields) -> Stewardship:
    return Stewardship(
        fields.get("owner", read.label),
        bool(fields.get("protected", read.flag)),
        tuple(fields.each("row_access_domains", read.label)),
        tuple(fields.each("row_access_dropped", read.label)),
        "proposed_row_access" in fields,
        fields.get("row_selection", lambda value: _selection(value, fields)),
    )


def _selection(value: Value, outer: Fields) -> RowSelection:
    fields = Fields(read.mapping(value, "{lineage_fingerprint: f0123456789a, approved_by: privacy}"), outer.found)
    fields.allow(("filtered_by", "joined_by", "review_reason", "lineage_fingerprint", "approved_by"))
    return RowSelection(fields.get("approved_by", read.label), fields.get("lineage_fingerprint", read.label))


def _column(value: Value, sql: Sql) -> ColumnName:
    *table, column = sql.name(read.text(value), value.place, 3, "core.customer.email")
    if not table:
        raise refusal("a column is named with its table here", value.place, "For example: core.customer.email")
    return ColumnName(TableName(*(sql.default_schema, *table)[-2:]), column)


def with_policy(policy: Policy, file: Fields, sql: Sql, folder: Path) -> Policy:
    """The files of a folder add up."""
    if not (body := file.get("pii", lambda value: read.mapping(value, "pii: {models: models/}"))):
        return policy
    fields = Fields(body, file.found)
    fields.allow(("models", "domains", "categories", "transformations"))
    return replace(
        policy,
        models=(*policy.models, *(folder / name for name in fields.each("models", read.text))),
        domains=(*policy.domains, *fields.each("domains", read.label)),
        categories={**policy.categories, **dict(fields.each("categories", lambda value: _merge(value, fields)))},
        transformations=(
            *policy.transformations,
            *fields.each("transformations", lambda v: _transformation(v, fields, sql)),
        ),
    )


def _merge(value: Value, outer: Fields) -> tuple[frozenset[str], str]:
    example = "{of: [email, phone], gives: contact}"
    fields = Fields(read.mapping(value, example), outer.found)
    fields.allow(("of", "gives"))
    parts = frozenset(fields.each("of", read.label))
    whole = fields.get("gives", read.label)
    if len(parts) < 2 or not whole:
        if fields.failed:
            raise InputError
        raise refusal(
            "this needs `of`, with two categories or more, and `gives`", value.place, f"For example: {example}"
        )
    return parts, whole


def _transformation(value: Value, outer: Fields, sql: Sql) -> Transformation:
    example = "{name: bands, function: age_band, pii: false, sensitivity: internal, approved_by: privacy}"
    fields = Fields(read.mapping(value, example), outer.found)
    fields.allow(("name", "approved_by", "function", "column", "from", "lineage_fingerprint", *_GIVEN))
    name, approver, function = (fields.get(key, read.label) for key in ("name", "approved_by", "function"))
    column = fields.get("column", lambda written: _column(written, sql))
    sources = fields.each("from", lambda written: _column(written, sql))
    gives = replace(read_classification(fields, sql), approved_by=None)
    if fields.failed:
        raise InputError
    if not (name and approver):
        raise refusal("a transformation needs `name` and `approved_by`", value.place, f"For example: {example}")
    if bool(function) == bool(column) or (sources and not column):
        raise refusal(
            "a transformation is for a `function`, or for a `column`, perhaps with `from`",
            value.place,
            "Keep one of them.",
        )
    if function and gives.lineage_fingerprint:
        remedy = "Leave it out: a function is approved for whatever it is given."
        raise refusal("`lineage_fingerprint` is for a `column`", value.place, remedy)
    if function:
        function = function.lower()
    return Transformation(
        name, approver, gives, value.place, function, column, tuple(sources), gives.lineage_fingerprint
    )
