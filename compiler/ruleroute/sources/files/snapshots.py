"""Keeps a private copy of each file's text, so that every pass over it, and every try of a run, reads the same."""

import gzip
import io
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute.model.feeds import HOLDS_NUL
from ruleroute.support.decoding import NAME_IT, SAMPLE, decode, encoding_of

# Of a record, in characters; so also of a line and of a field.
MAX_RECORD = 8 << 20
# What no database stores.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

_OTHER_FORMATS = {b"PK\3\4": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"PAR1": "Parquet"}


class Overlong(str):
    """The start of a line that is beyond the limit."""


class Spool:
    """One temporary file for all of a run's files, of which there can be more than a process may keep open."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise no_room(error) from None
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, data: bytes) -> None:
        try:
            self._file.seek(self.size)
            self.size += self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise no_room(error) from None

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


def no_room(error: OSError) -> InputError:
    remedy = "Set TMPDIR to a folder that has room for it."
    return refusal(f"cannot keep a temporary copy of the input: {error.strerror}", remedy=remedy)


class _Stretch(io.RawIOBase):
    def __init__(self, spool: Spool, start: int, end: int) -> None:
        self._spool = spool
        self._at = start
        self._end = end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._spool.read(self._at, min(len(buffer), self._end - self._at))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


@dataclass(frozen=True)
class Snapshot:
    path: Path
    spool: Spool
    start: int
    end: int

    @property
    def name(self) -> str:
        return storable(str(self.path))

    def has_suffix(self, *suffixes: str) -> bool:
        return any(suffix.lower() in suffixes for suffix in self.path.suffixes)

    @property
    def size(self) -> int:
        return self.end - self.start

    def open(self) -> io.BufferedReader:
        """In UTF-8."""
        return io.BufferedReader(_Stretch(self.spool, self.start, self.end), SAMPLE)

    def __iter__(self) -> Iterator[str]:
        """Its lines, with their line breaks."""
        read_line = partial(io.TextIOWrapper(self.open(), "utf-8", "surrogatepass", newline="").readline, MAX_RECORD)
        for line in iter(read_line, ""):
            if len(line) >= MAX_RECORD - 1 and line[-1] not in "\r\n":
                while (rest := read_line()) and rest[-1] not in "\r\n":
                    pass
                yield Overlong(line[:1000])
            elif line != "\x1a":  # DOS ends a file with Ctrl-Z
                yield line


@contextmanager
def reading_whole(path: Path) -> Iterator[IO[bytes]]:
    """Raises InputError if the file cannot be read, or changes meanwhile."""
    place = Place(str(path))
    try:
        if path.exists() and not path.is_file():
            remedy = "Name a file. Save a stream to disk first, since nothing shows whether it was cut short."
            if path.is_dir():
                remedy = f"Name its files with a pattern such as '{path}/*.csv', or give it as --folder."
            raise refusal("this is not a regular file", place, remedy)
        with path.open("rb") as stream:
            before = _version(stream)
            yield stream
            if _version(stream) != before:
                raise refusal("the file changed while it was read", place, "Run again once it is completely written.")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise refusal(f"the gzip file is damaged or cut off: {error}", place, "Get it again.") from None
    except OSError as error:
        raise refusal(f"cannot read the file: {error.strerror}", place) from None


def take_snapshot(path: Path, encoding: str | None, spool: Spool) -> Snapshot:
    start = spool.size
    with reading_whole(path) as stream:
        for text in _texts(stream, encoding, Place(str(path))):
            unmarked = text.lstrip("\ufeff") if spool.size == start else text
            spool.append(unmarked.encode(errors="surrogatepass"))
    return Snapshot(path, spool, start, spool.size)


def _version(stream: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(stream.fileno())
    return status.st_size, status.st_mtime_ns


def _texts(stream: IO[bytes], named: str | None, place: Place) -> Iterator[str]:
    is_zipped = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    read = partial(stream.read, SAMPLE)
    if is_zipped:
        read = partial(gzip.GzipFile(fileobj=stream).read, SAMPLE)
    start = read()
    if kind := _OTHER_FORMATS.get(start[:4]):
        raise refusal(f"this is {kind}, inside a gzip file", place, "Unpack it.")
    return decode(place.file, chain([start], iter(read, b"")), encoding_of(start, named), NAME_IT)


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def fault_of(raw: str) -> str | None:
    """What is wrong with a record's text as such."""
    if isinstance(raw, Overlong):
        return too_long()
    found = UNSTORABLE.search(raw)
    if not found:
        return None
    if found[0] == "\0":
        return HOLDS_NUL
    return "it holds half of a surrogate pair"


def too_long() -> str:
    return f"it is longer than the limit of {MAX_RECORD:,} characters"
