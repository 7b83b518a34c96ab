"""What an import has written, as hashes in the rule file. A merge tells by it who has changed what.

It stands above `tables`: at the end of the file, it would swallow a table or a rule that someone appends.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers.items import Item
from ruleroute.model.names import digest
from ruleroute.rules.file.dumper import scalar

KEY = "x-imported"
COMMENT = "# By this `ruleroute import --merge` tells your edits from changes in the tests. Leave it as it is."

_PAIR = r"[\w.]+=[0-9a-f]+"
_RULE = re.compile(rf"(\w+) ([0-9a-f]+)( own)?((?: {_PAIR})*)")

# By key, a hash of its value.
Hashes = Mapping[str, str]


def hashed(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True), 6)


def word(key: str) -> str:
    return key if re.fullmatch(r"[\w.]+", key) else hashed(key)


@dataclass(frozen=True, eq=False)
class Recorded:
    """One rule, as the import gave it."""

    origin: str
    # A hash of the column and the kind of test, by which it is known after its arguments have changed.
    subject: str
    fingerprint: str
    options: Hashes
    # The file had it before any import, so it stays when its test goes.
    is_own: bool = False

    def __str__(self) -> str:
        own = ["own"] if self.is_own else []
        return " ".join([self.subject, self.fingerprint, *own, *_pairs(self.options)])


@dataclass
class TableRecord:
    settings: Hashes = field(default_factory=dict)
    rules: list[Recorded] = field(default_factory=list)


# By the table's name.
Record = dict[str, TableRecord]


def _pairs(hashes: Hashes) -> list[str]:
    return [f"{key}={value}" for key, value in sorted(hashes.items())]


def _hashes(text: str) -> Hashes:
    return dict(pair.split("=") for pair in text.split())


def as_data(record: Record) -> list[list[str]]:
    """A table's line has its keys; and one for each input, the rules. No name of a rule is there to be replaced."""
    rows = []
    for name, table in sorted(record.items()):
        if table.settings:
            rows.append([name, " ".join(_pairs(table.settings))])
        for origin in sorted({rule.origin for rule in table.rules}):
            rows.append([name, origin, ", ".join(sorted(str(rule) for rule in table.rules if rule.origin == origin))])
    return rows


def as_lines(record: Record) -> list[str]:
    rows = [f"  - [{', '.join(scalar(part, in_list=True) for part in row)}]" for row in as_data(record)]
    return [f"{KEY}:", *rows] if rows else [f"{KEY}: []"]


def read_record(root: Item) -> Record:
    record = Record()
    for row in root[KEY].items:
        match row.data:
            case [str(name), str(settings)] if re.fullmatch(rf"{_PAIR}(?: {_PAIR})*", settings):
                record.setdefault(name, TableRecord()).settings = _hashes(settings)
            case [str(name), str(origin), str(rules)] if all(map(_RULE.fullmatch, rules.split(", "))):
                for subject, fingerprint, own, options in _RULE.findall(rules):
                    rule = Recorded(origin, subject, fingerprint, _hashes(options), bool(own))
                    record.setdefault(name, TableRecord()).rules.append(rule)
            case _:
                remedy = f"Restore it, or remove `{KEY}`: every rule then counts as your own."
                raise refusal(f"this line of `{KEY}` is not as an import wrote it", row.place, remedy)
    return record
