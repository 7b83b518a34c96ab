"""What PostgreSQL's windows with an ORDER BY mean, as a typed tree."""

from collections.abc import Sequence

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import Operation, OrderedWindow, Origin, Typed
from ruleroute.model.value_types import BIGINT, Family
from ruleroute.sql.expressions.nodes import made, refused
from ruleroute.sql.expressions.typer import Typer

_RANKS = {"row_number": Operation.ROW_NUMBER, "rank": Operation.RANK, "dense_rank": Operation.DENSE_RANK}
_NEIGHBOURS = {"lag": Operation.LAG, "lead": Operation.LEAD}


def ordered_window(typer: Typer, node: Node, keys: Sequence[Typed]) -> Typed:
    function = _function(typer, node.args[0])
    terms = node.clauses()["order"]
    args = (function, *keys, *(typer.value(term.args[0]) for term in terms))
    origin = Origin("a window with ORDER BY", node.start)
    return OrderedWindow(Operation.ORDERED_WINDOW, function.type, args, origin, tuple(map(_direction, terms)))


def _direction(term: Node) -> str:
    if "sortby_dir=SORTBY_USING" in term.name:
        raise refused(term, "ORDER BY with USING")
    descends = "sortby_dir=SORTBY_DESC" in term.name
    nulls_first = descends
    if "sortby_nulls=SORTBY_NULLS_DEFAULT" not in term.name:
        nulls_first = "sortby_nulls=SORTBY_NULLS_FIRST" in term.name
    return f"{'DESC' if descends else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"


def _function(typer: Typer, call: Node) -> Typed:
    name = call.text if len(call.name) == 1 else ""
    if name in _RANKS and not call.args:
        return made(call, _RANKS[name], BIGINT)
    if name not in _NEIGHBOURS:
        return typer.value(call)
    value, *others = call.args
    if others and not (len(others) == 1 and others[0].op is Op.NUMBER and others[0].text.isdecimal()):
        raise refused(call, f"{name}() with a default, or with a distance that is no constant,")
    typed = typer.value(value)
    return made(call, _NEIGHBOURS[name], typed.type, typed, *(typer.value(other, Family.INTEGER) for other in others))
