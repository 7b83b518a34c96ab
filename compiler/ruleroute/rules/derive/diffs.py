"""The diff of a file that has been edited. Given the whole of two long files, difflib takes quadratic time."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from ruleroute.files import TextFile

_CONTEXT = 2


class Region(NamedTuple):
    """Lines from 0, each end left out."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class _Opcode(NamedTuple):
    """As difflib has it."""

    tag: str
    old_start: int
    old_end: int
    new_start: int
    new_end: int


class _Matcher(SequenceMatcher[str]):
    """It compares only the regions that have been edited."""

    def __init__(self, old: list[str], new: list[str], regions: Sequence[Region]) -> None:
        super().__init__()
        self.old = old
        self.new = new
        self.regions = regions

    def get_opcodes(self) -> list[Any]:
        codes: list[_Opcode] = []
        for code in self._codes():
            if codes and code.tag == codes[-1].tag == "equal":
                codes[-1] = codes[-1]._replace(old_end=code.old_end, new_end=code.new_end)
            else:
                codes.append(code)
        return codes

    def _codes(self) -> Iterator[_Opcode]:
        previous = Region(0, 0, 0, 0)
        for region in self.regions:
            yield _Opcode("equal", previous.old_end, region.old_start, previous.new_end, region.new_start)
            old = self.old[region.old_start : region.old_end]
            new = self.new[region.new_start : region.new_end]
            for inner in map(_Opcode._make, SequenceMatcher(None, old, new).get_opcodes()):
                yield _Opcode(
                    inner.tag,
                    region.old_start + inner.old_start,
                    region.old_start + inner.old_end,
                    region.new_start + inner.new_start,
                    region.new_start + inner.new_end,
                )
            previous = region
        yield _Opcode("equal", previous.old_end, len(self.old), previous.new_end, len(self.new))


def unified(old: TextFile, new: TextFile, regions: Sequence[Region], *, is_new: bool) -> str:
    before = _lines(old)
    after = _lines(new)
    if is_new:
        before = []
        regions = [Region(0, 0, 0, len(after))]
    lines = [f"--- {old.name}", f"+++ {new.name}"]
    for group in _Matcher(before, after, regions).get_grouped_opcodes(_CONTEXT):
        hunk = [_Opcode(*code) for code in group]
        old_range = _range(hunk[0].old_start, hunk[-1].old_end)
        new_range = _range(hunk[0].new_start, hunk[-1].new_end)
        lines.append(f"@@ -{old_range} +{new_range} @@")
        for code in hunk:
            if code.tag == "equal":
                lines += (f" {line}" for line in before[code.old_start : code.old_end])
            else:
                lines += (f"-{line}" for line in before[code.old_start : code.old_end])
                lines += (f"+{line}" for line in after[code.new_start : code.new_end])
    return "".join(f"{line}\n" for line in lines)


def _lines(file: TextFile) -> list[str]:
    return file.text.removesuffix("\n").split("\n")


def _range(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"  # an empty range goes by the line before it
    if end == start + 1:
        return f"{start + 1}"
    return f"{start + 1},{end - start}"
