"""The diff of a file that has been edited. Given the whole of two long files, difflib takes quadratic time."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from ruleroute.files import TextFile

# From and to, in the old file and in the new, in lines from 0.
Region = tuple[int, int, int, int]

_CONTEXT = 2


class _Matcher(SequenceMatcher[str]):
    """It compares only the regions that have been edited."""

    def __init__(self, old: list[str], new: list[str], regions: Sequence[Region]) -> None:
        super().__init__()
        self.old, self.new, self.regions = old, new, regions

    def get_opcodes(self) -> list[Any]:
        codes: list[Any] = []
        for tag, *span in self._codes():
            if codes and tag == codes[-1][0] == "equal":
                codes[-1] = tag, codes[-1][1], span[1], codes[-1][3], span[3]
            else:
                codes.append((tag, *span))
        return codes

    def _codes(self) -> Iterator[Any]:
        old = new = 0
        for start, end, new_start, new_end in self.regions:
            yield "equal", old, start, new, new_start
            inner = SequenceMatcher(None, self.old[start:end], self.new[new_start:new_end])
            for tag, a, b, c, d in inner.get_opcodes():
                yield tag, start + a, start + b, new_start + c, new_start + d
            old, new = end, new_end
        yield "equal", old, len(self.old), new, len(self.new)


def unified(old: TextFile, new: TextFile, regions: Sequence[Region], *, is_new: bool) -> str:
    before, after = _lines(old) * (not is_new), _lines(new)
    lines = [f"--- {old.name}", f"+++ {new.name}"]
    for group in _Matcher(before, after, [(0, 0, 0, len(after))] if is_new else regions).get_grouped_opcodes(_CONTEXT):
        lines.append(f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@")
        for tag, start, end, new_start, new_end in group:
            lines += (f"{' ' if tag == 'equal' else '-'}{line}" for line in before[start:end])
            lines += (f"+{line}" for line in after[new_start:new_end] if tag != "equal")
    return "".join(f"{line}\n" for line in lines)


def _lines(file: TextFile) -> list[str]:
    return file.text.removesuffix("\n").split("\n")


def _range(start: int, end: int) -> str:
    return f"{start + 1}" if end == start + 1 else f"{start + (end > start)},{end - start}"
