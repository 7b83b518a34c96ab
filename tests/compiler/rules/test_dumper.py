from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

import ruleroute
from releases.stored import releases, restore
from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute.rules.derive.entries import Entry
from ruleroute.rules.derive.writing import entry_lines, indented
from ruleroute.rules.file.document import read_document
from ruleroute.rules.file.dumper import scalar

PIECES = [*"a1'\"#:,[]{}-?|>!&*%@`\\ \n\t\r\x85\xa0\u2028\ufeffé😀", ": ", " #", "---", "...", "null", "no", "<<"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@given(TEXTS)
@example("a\n\n")
@example(" 'a'\n b\n")
def test_any_text_is_read_back_from_every_place_in_a_rule(text):
    settings = {"check": text, "values": [text, "b", None], "pii": {text or "key": text}, "message": text}
    written = "\n".join(["rules:", *indented(entry_lines(Entry(settings, [])), 2), "", "# next", "other: 1", ""])
    assert yaml.safe_load(written) == {"rules": [settings], "other": 1}


@given(TEXTS)
def test_a_scalar_takes_one_line(text):
    written = f"a: {scalar(text)}  # note\nb: [{scalar(text, in_list=True)}]\n"
    assert len(written.splitlines()) == 2
    assert yaml.safe_load(written) == {"a": text, "b": [text]}
    problems = Diagnostics()
    read_document(TextFile("written", written), problems)
    problems.raise_errors()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a > 0 AND " * 30 + "b = 'x'", ["- check: " + "a > 0 AND " * 30 + "b = 'x'"]),
        ("\"Name\" <> ''", ["- check: |-", "    \"Name\" <> ''"]),
        ("a <> '\xa0'", ["- check: \"a <> '\\_'\""]),
    ],
)
def test_a_predicate_is_not_folded_its_quotes_are_not_doubled_and_nothing_in_it_is_hidden(text, lines):
    assert entry_lines(Entry({"check": text}, [])) == lines


def test_a_long_list_wraps_between_its_items_where_it_always_has():
    values = [f"value number {number}" for number in range(8)]
    assert entry_lines(Entry({"values": values}, [])) == [
        f"- values: [{', '.join(values[:6])},",
        f"           {', '.join(values[6:])}]",
    ]


def test_deriving_over_a_file_that_is_quoted_and_wrapped_in_another_way_changes_nothing(work):
    ddl = work.write("schema.sql", 'CREATE TABLE t ("A" int NOT NULL, b text NOT NULL CONSTRAINT c CHECK (-"A" < 0))')
    rules = """[{not_null: ["\\U00000022A\\U00000022",\n      b]}, {check: '-"A" < 0', constraint: c}]"""
    work.write("ruleroute.yml", text := f"tables:\n  public.t:\n    rules: {rules}\n")
    merged = ruleroute.derive(ddl=ddl, out="ruleroute.yml", merge=True)
    assert (merged.added, merged.text, merged.warnings) == (0, text, ())


@pytest.mark.parametrize("release", releases(), ids=str)
def test_deriving_over_what_a_release_derived_changes_nothing(db, work, release):
    restore(release, db)
    before = Path("derived.yml").read_bytes()
    for mode in ({"merge": True}, {"force": True}):
        ruleroute.derive(db=db.url, tables=["member", "visit"], out="derived.yml", **mode)
        assert Path("derived.yml").read_bytes() == before
