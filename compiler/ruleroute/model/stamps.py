"""{{file}}, {{line}} and {{run}}: where a row came from. A `from` reads them as further columns of the source."""

from dataclasses import replace

from ruleroute.model.expression import Expression, Op
from ruleroute.model.schema import Column

FILE = "ruleroute_file"
LINE = "ruleroute_line"
RUN = "ruleroute_run"
STAMPS = {"file": FILE, "line": LINE, "run": RUN}


def stamps_in(expression: Expression) -> set[str]:
    names = (node.text for node in expression.tree.walk() if node.op in (Op.NAME, Op.OWN))
    return {*names} & {*STAMPS.values()}


def stamp_columns(text: Column, number: Column) -> dict[str, Column]:
    return {name: replace(text if name == FILE else number, name=name) for name in STAMPS.values()}
