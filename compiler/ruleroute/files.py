"""Reads users' text files however they were saved, and writes files whole."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from ruleroute.diagnostics import Place, refusal
from ruleroute.support.decoding import NAME_IT, SAVE_IT, decode, encoding_of

# Gives the encoding that is named for a file with these bytes, if any is.
Naming = Callable[[bytes], str | None]


@dataclass(frozen=True)
class TextFile:
    name: str
    text: str
    # How it was saved.
    encoding: str = "utf-8"
    newline: str = "\n"
    marked: bool = False

    def saved(self) -> bytes:
        mark = "\ufeff" if self.marked else ""
        return (mark + self.text.replace("\n", self.newline)).encode(self.encoding)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def place(self, offset: int) -> Place:
        line_start = self.text.rfind("\n", 0, offset) + 1
        return Place(self.name, self.text.count("\n", 0, offset) + 1, offset - line_start + 1, self.lines)


# A rule file or a folder of them; or rules that a program has given, as their text.
RuleFile = Path | TextFile


def name_of(file: RuleFile) -> str:
    return file.name if isinstance(file, TextFile) else str(file)


def read_text(path: RuleFile, max_bytes: int, named: Naming | None = None) -> TextFile:
    """The file's text with plain line feeds. `named` is given where the user can name an encoding."""
    if isinstance(path, TextFile):
        return path
    try:
        with path.open("rb") as stream:
            data = stream.read(max_bytes + 1)
    except OSError as error:
        raise refusal(f"cannot read the file: {error.strerror}", Place(str(path))) from None
    return decoded(str(path), data, max_bytes, named)


def decoded(name: str, data: bytes, max_bytes: int, named: Naming | None = None) -> TextFile:
    if len(data) > max_bytes:
        raise refusal(
            f"the file is larger than the limit of {max_bytes >> 20} MB",
            Place(name),
            "Split it into several files and name their folder.",
        )
    encoding_name = named(data) if named else None
    remedy = NAME_IT if named else SAVE_IT
    encoding = encoding_of(data, encoding_name)
    saved = "".join(decode(name, [data], encoding, remedy))
    newline = next((mark for mark in ("\r\n", "\n", "\r") if mark in saved), "\n")
    text = re.sub(r"\r\n?", "\n", saved).lstrip("\ufeff")
    file = TextFile(name, text, encoding, newline, saved.startswith("\ufeff"))
    if "\0" in file.text:
        place = file.place(file.text.index("\0"))
        raise refusal("the file holds a NUL byte, so it is not text", place, "Save it as plain UTF-8 text.")
    return file


def expand(path: Path, suffixes: Iterable[str]) -> list[Path]:
    """The file itself, or a folder's files in natural order (V2 before V10), hidden ones left out."""
    if not path.is_dir():
        return [path]
    wanted = tuple(suffixes)
    found = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in wanted
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise refusal(f"the folder holds no {' or '.join(wanted)} file", Place(str(path)))
    return sorted(found, key=_natural)


def _natural(path: Path) -> str:
    """As Flyway has it, V1__ comes before V1_1__, and the repeatable R__ after all versions."""
    text = re.sub(r"/R__", "/~", path.as_posix()).replace("__", "\0")
    text = re.sub(r"/(\d{4})-(\d\d)-(\d\d)-(?=\d{6})", r"/\1\2\3", text)  # Diesel's two ways to write a time
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), text)


@contextmanager
def writing_whole(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """What is written takes the file's place at the end, or not at all. Every file is written through here.

    A private one is its owner's alone from its first byte.
    """
    refuse_special(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}")
    mode = 0o600 if private else 0o666
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
            if target.exists() and not private:
                _copy_rights(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise refusal(f"cannot write here: {error.strerror}", Place(str(path)), "Choose another place.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_rights(source: Path, draft: Path) -> None:
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root may give a file away
            os.chown(draft, status.st_uid, status.st_gid)
    shutil.copymode(source, draft)


def replace_file(path: Path, data: bytes) -> None:
    with writing_whole(path) as stream:
        stream.write(data)


def refuse_special(path: Path) -> None:
    """A pipe, device or folder is never replaced. Ask before reading an output too, since a pipe would block."""
    with suppress(OSError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise refusal("this is not a regular file, so it is not replaced", Place(str(path)), "Name a file.")


def refuse_to_replace(path: Path, sign: bytes, kind: str) -> None:
    """Unless the file is empty, or of the kind that has `sign` near its start."""
    refuse_special(path)
    with suppress(OSError), path.open("rb") as stream:
        if (start := stream.read(1000)) and sign not in start:
            raise refusal(f"the file exists, and is not {kind}", Place(str(path)), "Choose another name, or remove it.")
