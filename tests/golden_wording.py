"""The one place where wording is pinned: fixtures/wording has a file for each test module, and an entry for each test.

A test asserts on behaviour, and hands what was said to the fixture `wording`. That is compared once the test's own
assertions have held. With UPDATE_GOLDEN=1 the entries are rewritten; read the diff before committing it.
"""

import difflib
import fcntl
import itertools
import os
import re
import textwrap
from contextlib import contextmanager

import pytest

from support import FIXTURES, ROOT

FOLDER = FIXTURES / "wording"
# The entries that no collected test can write.
STALE = pytest.StashKey[list[str]]()

# What differs between runs, and then what libraries say, which differs between their versions.
_VARYING = {
    r"\btest_\d+\b": "<database>",
    r"\bsession \d+": "session <pid>",
    r"\b127\.0\.0\.1:\d+": "127.0.0.1:<port>",
    r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.+Z]*": "<time>",
    r"\bruleroute_old_[0-9a-f]+": "ruleroute_old_<hash>",
    r"\b\d+ s old\b": "<age> old",
    r"(not valid JSON|not valid YAML|damaged or cut off): .*": r"\1: <...>",
    r"New upgrade operations detected: ": "",
    r"\bColumn\(.*?>\)": "<column>",
}


class Wording:
    """What one test has seen said."""

    def __init__(self, folder):
        self._folder = folder
        self._messages = []

    def __call__(self, said, *, about=None, varying=None):
        """Pins a text, an exception, or each of a list of them. There must be something to pin.

        `about` keeps only the lines that match it. `varying` matches a part that must be there, and is left out:
        a time, or the words of a server or a library.
        """
        messages = said if isinstance(said, list | tuple) else [said]
        assert messages, "nothing was said"
        for message in messages:
            assert message is not None, "nothing was said"
            text = str(message)
            if about:
                text = "\n".join(line for line in text.splitlines() if re.search(about, line))
            assert text.strip(), f"nothing was said in {message!r}"
            if varying:
                assert re.search(varying, text), text
                text = re.sub(varying, "<...>", text)
            self._messages.append(self._normalised(text))

    @contextmanager
    def raises(self, kind, *, at=None, **options):
        """As `pytest.raises`, and pins the message. `at` is where its first diagnostic points: file[:line[:column]]."""
        with pytest.raises(kind) as caught:
            yield caught
        if at:
            place = caught.value.diagnostics[0].place
            assert f"{place}:".startswith(f"{at}:"), place
        self(caught.value, **options)

    def entry(self):
        items = []
        for message, repeats in itertools.groupby(self._messages):
            items.append("-" + textwrap.indent(message, "  ")[1:])
            times = len(list(repeats))
            if times > 1:
                items.append(f"({times} times)")
        return "\n".join(items)

    def _normalised(self, text):
        text = text.replace(str(self._folder), "<folder>").replace(self._folder.name, "<folder>")
        text = text.replace(str(ROOT), "<checkout>")
        for pattern, stand_in in _VARYING.items():
            text = re.sub(pattern, stand_in, text)
        lines = [_visible(line.rstrip()) for line in text.split("\n")]
        return "\n".join(lines).strip("\n")


def compare(test, wording):
    path = _file_of(test)
    if os.environ.get("UPDATE_GOLDEN"):
        with _editing(path) as entries:
            entries[test.name] = wording.entry()
    pinned = _read(path).get(test.name, "")
    if wording.entry() != pinned:
        diff = difflib.unified_diff(pinned.splitlines(), wording.entry().splitlines(), "pinned", "said", lineterm="")
        advice = f"The wording differs from fixtures/wording/{path.name}. If that is meant, run with UPDATE_GOLDEN=1."
        pytest.fail("\n".join([advice, *diff]), pytrace=False)


def stale_entries(module, tests):
    """The entries of a module that none of its tests can write. An update removes them."""
    path = _file_of(module)
    keys = {test.name for test in tests if "wording" in getattr(test, "fixturenames", ())}
    stale = sorted(_read(path).keys() - keys)
    if stale and os.environ.get("UPDATE_GOLDEN"):
        with _editing(path) as entries:
            for key in stale:
                entries.pop(key, None)
        return []
    return [f"{path.name}: {key}" for key in stale]


def _file_of(node):
    return FOLDER / f"{node.path.stem}.txt"


def _visible(line):
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def _read(path):
    if not path.exists():
        return {}
    entries = {}
    for part in re.split(r"(?m)^== ", path.read_text(encoding="utf-8"))[1:]:
        key, _, entry = part.partition("\n")
        entries[key] = entry.rstrip("\n")
    return entries


@contextmanager
def _editing(path):
    """The workers of pytest-xdist take turns, and one that only reads never sees half a file."""
    path.parent.mkdir(exist_ok=True)
    lock = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        entries = _read(path)
        yield entries
        _write(path, entries)
    finally:
        os.close(lock)


def _write(path, entries):
    text = "\n".join(f"== {key}\n{entry}\n" for key, entry in sorted(entries.items()) if entry)
    if not text:
        path.unlink(missing_ok=True)
        return
    draft = path.with_suffix(".tmp")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
