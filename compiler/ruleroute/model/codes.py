"""What `audit` and `lint` can find, gravest first. Users store these in ignores and baselines: never rename one."""

from enum import StrEnum
from typing import Self


class AnyCode(StrEnum):
    summary: str
    # As in SARIF.
    level: str

    def __new__(cls, value: str, level: str = "", summary: str = "") -> Self:
        code = str.__new__(cls, value)
        code._value_ = value
        code.level = level
        code.summary = summary
        return code


class LintCode(AnyCode):
    CONTRADICTION = "contradiction", "error", "Rules contradict each other"
    NEVER_FAILS = "never-fails", "error", "A rule can never fail"
    DEFAULT_REFUSED = "default-refused", "error", "A column's default is refused"
    ACTION_REFUSED = "action-refused", "error", "What a foreign key's action writes is refused"
    REDUNDANT = "redundant", "warning", "Other rules already say what a rule says"
    DEAD_VALUE = "dead-value", "warning", "No row can have a listed value"
    DEAD_SCOPE = "dead-scope", "warning", "Rules contradict each other under a `where`"


class Code(AnyCode):
    NEAR_MISS = "near-miss", "error", "A few rows break what all the others keep to"
    NOT_ENFORCED = "not-enforced", "error", "A constraint is declared, but switched off"
    INVALID_INDEX = "invalid-index", "error", "A unique index is invalid or disabled"
    DISABLED_TRIGGERS = "disabled-triggers", "error", "The triggers of a foreign key are switched off"
    CHECK_NEVER_FALSE = "check-never-false", "error", "A CHECK can refuse no row"
    CONTRADICTION = "contradiction", "error", "Constraints contradict each other"
    DEFAULT_REFUSED = "default-refused", "error", "A constraint refuses a column's default"
    ACTION_REFUSED = "action-refused", "error", "A constraint refuses what a foreign key's action writes"
    RULE_WITHOUT_CONSTRAINT = "rule-without-constraint", "error", "An E rule lacks its constraint"
    LENIENT_RULE_ENFORCED = "lenient-rule-enforced", "error", "A constraint refuses rows that a rule lets through"
    SOME_PARTITIONS = "foreign-key-on-some-partitions", "error", "Only some partitions have a foreign key"
    NOT_VALIDATED = "not-validated", "warning", "The old rows have not been checked against a constraint"
    CHECK_HIDES_QUERY = "check-hides-query", "warning", "A CHECK hides a query in a function"
    CHECK_READS_CLOCK = "check-reads-clock", "warning", "A CHECK reads the clock"
    NO_KEY = "no-primary-key", "warning", "A table has no primary key"
    MISSING_FOREIGN_KEY = "missing-foreign-key", "warning", "A reference has no foreign key"
    WRONG_TYPE = "reference-of-wrong-type", "warning", "A reference has a type that no foreign key could join"
    CROSSES_TENANTS = "reference-crosses-tenants", "warning", "A row can refer to another tenant's"
    LINK_WITHOUT_KEY = "link-without-unique-pair", "warning", "A link table can hold the same pair twice"
    TYPES_DIFFER = "foreign-key-types-differ", "warning", "A foreign key joins different types"
    NULLABLE_KEY = "nullable-unique-key", "warning", "NULL gets around a unique key"
    DEAD_VALUE = "dead-value", "warning", "No row can have a value that a CHECK lists"
    ALWAYS_UNIQUE = "always-unique", "note", "The values are unique, and nothing demands it"
    NEVER_NULL = "never-null", "note", "A nullable column is never NULL"
    FEW_VALUES = "small-value-set", "note", "A column keeps to a few values"
    NEVER_NEGATIVE = "never-negative", "note", "An amount is never negative"
    ORDERED_DATES = "ordered-dates", "note", "One date never comes after another"
    REWRITABLE = "rule-could-be-constraint", "note", "A small rewrite would make a rule a constraint"
    DUPLICATE = "duplicate-constraint", "note", "Two constraints say the same"
    REDUNDANT = "redundant", "note", "Other constraints imply a constraint"
    CONSTRAINT_WITHOUT_RULE = "constraint-without-rule", "note", "A constraint has no rule"


# What only a rule file can show, and what only the rows.
FROM_RULES = (Code.RULE_WITHOUT_CONSTRAINT, Code.LENIENT_RULE_ENFORCED, Code.REWRITABLE, Code.CONSTRAINT_WITHOUT_RULE)
FROM_DATA = (
    Code.NEAR_MISS,
    Code.ALWAYS_UNIQUE,
    Code.NEVER_NULL,
    Code.FEW_VALUES,
    Code.NEVER_NEGATIVE,
    Code.ORDERED_DATES,
)
