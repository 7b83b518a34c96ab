"""Finds the files that a pattern, or a folder, stands for."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.model.names import TableName

# What a spreadsheet program keeps beside an open workbook.
_LOCK = "~$"
_SUFFIX = re.compile(r"\.(csv|tsv|txt|dat|jsonl?|ndjson|parquet|xls[xb]?|ods|gz|zip)$", re.I)


def matching(patterns: Sequence[Path], place: Place | None = None, folder: Path = Path()) -> list[Path]:
    """In order. A name that exists is no pattern, whatever it holds; nor is the folder's."""
    files = []
    for pattern in patterns:
        if os.path.lexists(folder / pattern) or not re.search(r"[*?[]", str(pattern)):
            files.append(folder / pattern)
            continue
        names = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207 - Path.glob takes hidden files
        if not (matches := _data_files(folder / name for name in names)):
            remedy = "The path is taken from the rule file's folder." if place else "Check the pattern."
            raise refusal(f"no file matches {pattern}", place, remedy)
        files += matches
    return files


def is_there(pattern: Path, folder: Path) -> bool:
    names = glob.iglob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
    return os.path.lexists(folder / pattern) or bool(_data_files(folder / name for name in names))


def files_beside(folder: Path, taken: Collection[Path]) -> list[Path]:
    """Those of the folder that hold rows, going by their names, and are not taken."""
    known = {path.resolve() for path in taken}
    paths = (path for path in _data_files(folder.glob("*")) if _SUFFIX.search(path.name))
    return [path for path in paths if path.resolve() not in known]


def _data_files(paths: Iterable[Path]) -> list[Path]:
    """With 2 before 10."""
    files = (path for path in paths if not path.is_dir() and not path.name.startswith((".", _LOCK)))
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)))


def by_table(
    folder: Path, tables: Collection[TableName], patterns: Mapping[TableName, Sequence[str]], found: Diagnostics
) -> dict[TableName, list[Path]]:
    """A file is a table's if it is called so, with or without the schema, perhaps with a number or date after it.

    Failing that, it is of the table that has a pattern for its name.
    """
    try:
        paths = _data_files(folder.iterdir())
    except OSError as error:
        raise refusal(f"cannot read the folder: {error.strerror}", Place(str(folder))) from None
    files: dict[TableName, list[Path]] = {}
    for path in paths:
        owners = _called(path, tables, lambda rest: not rest) or _called(path, tables, _is_number)
        owners = owners or [table for table, own in patterns.items() if any(_fits(path, name) for name in own)]
        if len(owners) > 1:
            said = f"this file could be for {owners[0]} or for {owners[1]}"
            raise refusal(said, Place(str(path)), "Put the schema before its name, or name the tables that are meant.")
        if owners:
            files.setdefault(owners[0], []).append(path)
        else:
            found.warn("no table is called as this file is, so it is not read", Place(str(path)))
    return files


def _fits(path: Path, pattern: str) -> bool:
    """One such as *.csv counts on its own folder, and says nothing of a name."""
    return bool(re.search(r"\w", pattern.partition(".")[0])) and fnmatchcase(path.name, pattern)


def _is_number(rest: str) -> bool:
    return bool(re.fullmatch(r"[-_. ]\d[-\d_.t :z]*", rest))


def _called(path: Path, tables: Collection[TableName], may_follow: Callable[[str], bool]) -> list[TableName]:
    stem = Path(path.name.casefold().removesuffix(".gz")).stem
    names = ((table, name.casefold()) for table in sorted(tables) for name in (str(table), table.name))
    return [table for table, name in names if stem.startswith(name) and may_follow(stem.removeprefix(name))]
