"""The golden files of wording, and the fixture that keeps them."""

import os
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

import golden_wording
from golden_wording import STALE, Wording, compare, stale_entries
from support import ROOT


def test_no_golden_outlives_its_test(pytestconfig):
    assert pytestconfig.stash.get(STALE, []) == []
    modules = [path.stem for path in (ROOT / "tests").rglob("test_*.py")]
    for path in golden_wording.FOLDER.glob("*.txt"):
        if os.environ.get("UPDATE_GOLDEN") and path.stem not in modules:
            path.unlink()
        else:
            assert modules.count(path.stem) == 1, f"{path.name} needs one test module of its name"


@pytest.fixture
def case(tmp_path, monkeypatch):
    """A test of the module test_x, whose goldens are in a temporary folder."""
    monkeypatch.setattr(golden_wording, "FOLDER", tmp_path)
    monkeypatch.delenv("UPDATE_GOLDEN", raising=False)
    return SimpleNamespace(path=tmp_path / "test_x.py", name="test_it[1]", fixturenames=["wording"])


def having_said(*messages):
    wording = Wording(PurePosixPath("/some/work0"))
    for message in messages:
        wording(message)
    return wording


def update(case, *messages):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UPDATE_GOLDEN", "1")
        compare(case, having_said(*messages))


@pytest.mark.parametrize("others", [[], ["one"], ["two", "one"], ["one\ntwo"], ["one", "two", "two"]])
def test_only_what_is_pinned_passes(case, others):
    with pytest.raises(pytest.fail.Exception):
        compare(case, having_said("one", "two"))
    update(case, "one", "two")
    compare(case, having_said("one", "two"))
    with pytest.raises(pytest.fail.Exception):
        compare(case, having_said(*others))


def test_an_entry_has_nothing_of_this_run_and_any_text_fits(case, tmp_path):
    update(case, "/some/work0/a.yml: session 42\n\n== b\0 \n")
    assert (tmp_path / "test_x.txt").read_text() == "== test_it[1]\n- <folder>/a.yml: session <pid>\n\n  == b\\x00\n"


@pytest.mark.parametrize("nothing", ["", None, [], [" "]])
def test_silence_cannot_be_pinned(nothing):
    with pytest.raises(AssertionError):
        having_said(nothing)


def test_a_stale_entry_is_found_and_an_update_removes_it(case, tmp_path, monkeypatch):
    update(case, "one")
    assert stale_entries(case, [case]) == []
    assert stale_entries(case, []) == ["test_x.txt: test_it[1]"]
    monkeypatch.setenv("UPDATE_GOLDEN", "1")
    assert stale_entries(case, []) == []
    assert list(tmp_path.iterdir()) == []
