"""The files and frames of a run: which table each is for, and opening them with the columns that it expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, first_few, refusal
from ruleroute.engine.cluster import ScansInPlace
from ruleroute.model.conditions import Unique
from ruleroute.model.expression import Op
from ruleroute.model.feeds import FileFeed, Form, ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.stamps import STAMPS
from ruleroute.sources.files.globs import matching
from ruleroute.sources.files.headers import Expected
from ruleroute.sources.files.reader import FileOptions, are_parquet, open_data_files
from ruleroute.sources.files.scanner import Scanner
from ruleroute.sources.files.typed import in_place, open_frame
from ruleroute.sources.frames.frame import Frame, LocalFrame

_NAMED = 3


@dataclass
class Feeds:
    options: FileOptions = field(default_factory=FileOptions)
    given: dict[TableName, Sequence[Path] | Frame] = field(default_factory=dict)
    opened: dict[TableName, FileFeed] = field(default_factory=dict)
    scanner: Scanner | None = None
    # It reads its own frames, and Parquet. Text has the same reader on every engine.
    cluster: ScansInPlace | None = None

    def add_own_files(self, spec: TableRules) -> None:
        """Those of its `file`, unless it has been given others."""
        if spec.files and spec.name not in self.given:
            self.given[spec.name] = matching(spec.files, spec.places["file"], spec.folder)

    def source(self, name: TableName) -> TableName:
        """What the results call them."""
        given = self.given[name]
        if isinstance(given, Frame):
            return TableName("", f"the frame {name.name}")
        names = first_few([str(file) for file in given], _NAMED)
        sharing = [other for other, files in self.given.items() if files == given]
        return TableName("", f"{names} ({name.name})" if sharing.index(name) else names)

    @property
    def paths(self) -> list[Path]:
        return [path for given in self.given.values() if not isinstance(given, Frame) for path in given]

    def open(
        self, spec: TableRules, kinds: Mapping[str, ValueKind], decimal: str | None, found: Diagnostics
    ) -> FileFeed:
        """`kinds` are those of the target's columns."""
        assert self.scanner
        given = self.given[spec.name]
        options = replace(
            self.options,
            ignored=(*self.options.ignored, *spec.ignored_columns),
            encoding=self.options.encoding or spec.encoding,
            sheet=self.options.sheet or spec.sheet,
            decimal=decimal or spec.stated.decimal,
        )
        kinds = _expected(spec, kinds)
        expected = Expected(kinds, options.ignored, str(spec.name))
        name = self.source(spec.name).name
        is_whole = bool(_ordering_columns(spec))  # on a cluster, any column may break a tie
        if not isinstance(given, Frame):
            if self.cluster and are_parquet(given):
                scanned = self.cluster.scan_parquet(given, options.nulls, is_whole=is_whole)
                return FileFeed((in_place(name, scanned, Form.PARQUET, expected),))
            feed = open_data_files(given, options, kinds, str(spec.name), found, self.scanner)
            return feed.as_text if self.cluster else feed
        if not isinstance(given, LocalFrame):
            assert self.cluster
            scanned = self.cluster.scan_frame(given.rows, is_whole=is_whole)
            return FileFeed((in_place(name, scanned, Form.FRAME, expected),))
        if not given.header:
            raise refusal(f"{name} has no columns")
        return FileFeed((open_frame(name, given.header, given.numbered(), options, expected, self.scanner),))

    def require_options_heard(self) -> None:
        """What is said of files must be about one that is there."""
        options = self.options
        forms = {file.form for feed in self.opened.values() for file in feed.files}
        if not forms and options != FileOptions():
            said = "--encoding, --delimiter, --quote, --escape, --null, --sheet and --ignore-column describe a file"
            raise refusal(said, remedy="Add --file.")
        if options.sheet and Form.WORKBOOK not in forms:
            raise refusal("--sheet is for a workbook, and no file is one", remedy="Leave it out.")
        is_for_text = options.encoding or options.delimiter or options.quote or options.escape
        if is_for_text and not forms & {Form.DELIMITED, Form.JSON_LINES}:
            said = "--encoding, --delimiter, --quote and --escape are for text, and no file is text"
            raise refusal(said, remedy="Leave them out.")


def _expected(spec: TableRules, kinds: Mapping[str, ValueKind]) -> dict[str, ValueKind]:
    """A file's columns. One that goes into an expression is left as it is written."""
    kinds = {name: ValueKind.TEXT if kind is ValueKind.STRING else kind for name, kind in kinds.items()}
    texts = list(spec.key)
    copied = {name: kind for name, kind in kinds.items() if name not in spec.mapping}
    for name, expression in spec.mapping.items():
        if not expression.column:
            texts += (node.text for node in expression.tree.walk() if node.op is Op.NAME)
        elif name in kinds:
            copied[expression.column] = kinds[name]
    texts += (name for name in _ordering_columns(spec) if name not in kinds)
    expected = dict.fromkeys(texts, ValueKind.TEXT) | copied
    return {name: kind for name, kind in expected.items() if name not in STAMPS.values()}


def _ordering_columns(spec: TableRules) -> list[str]:
    """Those that `keep` reads."""
    names: list[str] = []
    for rule in spec.rules:
        if isinstance(rule.condition, Unique):
            for order, _ in rule.condition.keep:
                names += (node.text for node in order.tree.walk() if node.op in (Op.NAME, Op.OWN))
    return names
