"""Turns bytes into text: by the codec that is named, or else as Unicode. A code page is never guessed."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ruleroute.diagnostics import Place, discreet, refusal

# How much of a file's start tells its form, in bytes.
SAMPLE = 1 << 16
NAME_IT = (
    "Name its encoding with --encoding. Usual are cp1252 (Western Europe, the Americas), cp1250 (Central Europe), "
    "cp1251 (Cyrillic), cp1253 (Greek), cp1254 (Turkish), cp1257 (Baltic), cp932 (Japanese) and gbk (Chinese)."
)
SAVE_IT = "Save the file as UTF-8 or UTF-16."

_UNICODE_FORMS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
# The byte that marks the first half of a pair in UTF-16.
_HIGH_SURROGATE = re.compile(rb"[\xd8-\xdb]")


def codec_named(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)  # unlike a lookup, this refuses hex and its like
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise refusal(f"unknown encoding {name!r}", remedy="Write a name such as cp1252 or utf-8.") from None


def encoding_of(start: bytes, named: str | None) -> str:
    """A byte order mark outranks the name, which may be meant for other files of the same run."""
    from charset_normalizer import from_bytes

    named = None if named is None else codec_named(named)
    # Without a threshold, since tables and code are messier than the prose that it is set for.
    forms = from_bytes(_sample(start), threshold=float("inf"), cp_isolation=_UNICODE_FORMS, preemptive_behaviour=False)
    # Most pairs of bytes are some character in UTF-16, but they make no blank, comma or line break.
    form = next((form for form in forms if form.bom or re.search("[ ,\t\r\n]", str(form))), None)
    if form and form.bom:
        return _with_byte_order(form.encoding, start)
    if named:
        return named
    # What is not Unicode fails as UTF-8, at the byte that the refusal is to show.
    return codecs.lookup(form.encoding).name if form else "utf-8"


def _sample(start: bytes) -> bytes:
    """Cut where no form is in the middle of a character. A short file too may end in one, if it was cut off."""
    is_short = len(start) < SAMPLE
    if is_short and len(start) % 2 == 0 and not _HIGH_SURROGATE.search(start[-2:]):
        return start
    for end in range(min(len(start), SAMPLE) // 4 * 4, 0, -4):
        if start[end - 2 : end].isascii():
            return start[:end]
    return start if is_short else start[:4]


def _with_byte_order(form: str, start: bytes) -> str:
    """So that a file can be saved as it came."""
    orders = [form] if form == "utf_8" else [f"{form}_le", f"{form}_be"]
    return codecs.lookup(next(order for order in orders if start.startswith("\ufeff".encode(order)))).name


def decode(name: str, chunks: Iterable[bytes], encoding: str, remedy: str) -> Iterator[str]:
    """Raises InputError, with its place, for a byte that the encoding lacks."""
    decoder = codecs.getincrementaldecoder(encoding)()
    position = _Position()
    # Only the last chunk is empty, which tells the decoder that the input has ended.
    for chunk in chain((chunk for chunk in chunks if chunk), [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            place = _place_of(error, name, encoding, position)
            # In what fails as UTF-8, the last byte may just as well be a letter of a code page.
            if not chunk and encoding != "utf-8":
                message = f"the file ends in the middle of a {encoding.upper()} character"
                raise refusal(message, place, "It was cut off. Get it again.") from None
            message = f"byte 0x{error.object[error.start]:02X} is not valid {encoding.upper()}"
            raise refusal(message, place, remedy) from None
        except UnicodeError as error:
            raise refusal(f"the file is not valid {encoding.upper()}: {error}", Place(name), remedy) from None
        position.advance(text)
        yield text


class _Position:
    def __init__(self) -> None:
        self.line = 1
        # What has been read of that line, up to a limit.
        self.text = ""
        self._breaks = io.IncrementalNewlineDecoder(None, translate=True)

    def advance(self, text: str, *, final: bool = False) -> None:
        text = self.text + self._breaks.decode(text, final)
        self.line += text.count("\n")
        self.text = text[text.rfind("\n") + 1 :][-SAMPLE:]


def _place_of(error: UnicodeDecodeError, name: str, encoding: str, position: _Position) -> Place:
    data = bytes(error.object)
    position.advance(data[: error.start].decode(encoding, "replace"), final=True)
    rest = re.split("[\r\n]", data[error.start : error.start + 400].decode(encoding, "replace"))[0]
    lines = [] if discreet.get() else [""] * (position.line - 1) + [position.text + rest]
    return Place(name, position.line, len(position.text) + 1, lines)
