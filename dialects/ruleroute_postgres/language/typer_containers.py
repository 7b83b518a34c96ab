"""What PostgreSQL's arrays, ranges and jsonb mean, as a typed tree. A function gives None for any other node."""

import re
from dataclasses import replace

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import COMPARISONS, Comparison, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, INTEGER, JSON, TEXT, Container, Type, holding
from ruleroute.sql.expressions.nodes import constant, converted, integer, made, origin, refused, whole_number
from ruleroute.sql.expressions.typer import Typer, is_column
from ruleroute_postgres.language.value_types import type_named

_ITEM = r"[\w.:+-]+(?: [\w.:+-]+)*"
_RANGE = re.compile(rf"([(\[])({_ITEM})?,({_ITEM})?([])])")


def array_items(written: Node) -> tuple[Node, ...] | None:
    """Of a constant such as '{a,b}', if none of its items needs quotes."""
    if not re.fullmatch(rf"\{{{_ITEM}(,{_ITEM})*}}", written.text):
        return None
    items = written.text[1:-1].split(",")
    return tuple(_text(None if item.upper() == "NULL" else item, written) for item in items)


def _text(text: str | None, within: Node) -> Node:
    return Node(Op.NULL, start=within.start) if text is None else Node(Op.STRING, (text,), (), within.start)


def _items(node: Node) -> tuple[Node, ...] | None:
    if node.op is Op.STRING:
        return array_items(node)
    return node.args if node.op is Op.SPECIAL and node.name == ("array",) else None


def _container(typer: Typer, node: Node) -> Typed | None:
    """One that has its type by itself."""
    if is_column(node):
        column = typer.column(node)
        return None if column.type.container in (None, Container.ROW) else column
    if node.op is Op.CALL and len(node.name) == 1 and type_named(node.text).container is Container.RANGE:
        return _range(typer, node, type_named(node.text), node.args)
    if node.op is Op.OPERATOR and node.name == ("->",):
        return _member(typer, node)
    return None


def _of_kind(typer: Typer, node: Node, container: Container) -> Typed | None:
    found = _container(typer, node)
    return found if found and found.type.container is container else None


def _element(typer: Typer, node: Node, kind: Type) -> Typed:
    value = typer.value(node, kind.family)
    if value.operation is not Operation.NULL and value.family is not kind.family:
        raise refused(node, "an element of another type")
    return converted(value, kind)


def _range(typer: Typer, node: Node, kind: Type, args: tuple[Node, ...]) -> Typed:
    if len(args) == 2:
        args = (*args, _text("[)", node))
    if len(args) != 3 or args[2].op is not Op.STRING or args[2].text not in ("[)", "[]", "(]", "()"):
        raise refused(node)
    assert kind.element
    bounds = [_element(typer, arg, kind.element) for arg in args[:2]]
    return made(node, Operation.RANGE, kind, *bounds, constant(args[2], TEXT, args[2].text))


def _like(typer: Typer, node: Node, other: Typed) -> Typed:
    """What meets the container `other`, from which a constant takes its type."""
    kind = other.type
    assert kind.element
    if own := _container(typer, node):
        return own
    if kind.container is Container.RANGE and node.op is Op.STRING and (found := _RANGE.fullmatch(node.text)):
        parts = (_text(found[2], node), _text(found[3], node), _text(found[1] + found[4], node))
        return _range(typer, node, kind, parts)
    if kind.container is Container.RANGE and node.op is not Op.STRING:
        return _element(typer, node, kind.element)
    if kind.container is Container.ARRAY and (items := _items(node)):
        elements = [_element(typer, item, kind.element) for item in items]
        return made(node, Operation.ARRAY, holding(Container.ARRAY, kind.element), *elements)
    raise refused(node)


def _member(typer: Typer, node: Node) -> Typed | None:
    document = _of_kind(typer, node.args[0], Container.JSON)
    if document is None:
        return None
    key = node.args[-1]
    if key.op is Op.STRING:
        return made(node, Operation.JSON_MEMBER, JSON, document, constant(key, TEXT, key.text))
    if (place := whole_number(key)) is None or place < 0:
        raise refused(node)
    return made(node, Operation.JSON_MEMBER, JSON, document, integer(key, place))


def _at_path(typer: Typer, node: Node) -> Typed | None:
    """A number in a path may be a key or a place, so it is refused."""
    value = _of_kind(typer, node.args[0], Container.JSON)
    keys = _items(node.args[-1])
    if value is None or not keys or any(key.op is not Op.STRING or not key.text[:1].isalpha() for key in keys):
        return None
    for key in keys:
        value = made(node, Operation.JSON_MEMBER, JSON, value, constant(key, TEXT, key.text))
    return value


def test(typer: Typer, node: Node) -> Typed | None:
    match node.op, node.name, node.args:
        case Op.IS_NULL | Op.IS_NOT_NULL, _, [tested] if not is_column(tested) and (
            made_up := _container(typer, tested)
        ):
            operation = Operation.IS_NULL if node.op is Op.IS_NULL else Operation.IS_NOT_NULL
            return made(node, operation, BOOLEAN, made_up)
        case Op.OPERATOR, ("@>" | "<@" | "&&" as symbol,), [left, right]:
            return _related(typer, node, symbol, *((right, left) if symbol == "<@" else (left, right)))
        case Op.OPERATOR, ("?" | "?&" | "?|",), [left, _] if document := _of_kind(typer, left, Container.JSON):
            return _has_keys(node, document)
        case Op.CALL, ("isempty",), [argument] if span := _of_kind(typer, argument, Container.RANGE):
            return made(node, Operation.IS_EMPTY, BOOLEAN, span)
        case Op.SPECIAL, (symbol, "any" | "all" as word), [value, right] if symbol in COMPARISONS:
            if array := _of_kind(typer, right, Container.ARRAY):
                assert array.type.element
                operation = Operation.ANY_ELEMENT if word == "any" else Operation.ALL_ELEMENTS
                sought = typer.value(value, array.type.element.family)
                return Comparison(operation, BOOLEAN, (sought, array), origin(node), symbol)
    return None


def _related(typer: Typer, node: Node, symbol: str, outer: Node, inner: Node) -> Typed | None:
    known = _container(typer, outer) or _container(typer, inner)
    if known is None or known.type.container is Container.JSON:
        return None
    one, other = (_like(typer, side, known) for side in (outer, inner))
    if one.type.container is None or (symbol == "&&" and other.type.container is None):
        raise refused(node)
    return made(node, Operation.OVERLAPS if symbol == "&&" else Operation.CONTAINS, BOOLEAN, one, other)


def _has_keys(node: Node, document: Typed) -> Typed:
    keys = node.args[1:] if node.text == "?" else _items(node.args[1])
    if not keys or any(key.op is not Op.STRING for key in keys):
        raise refused(node)
    tests = [made(node, Operation.JSON_HAS, BOOLEAN, document, constant(key, TEXT, key.text)) for key in keys]
    return made(node, Operation.ANY if node.text == "?|" else Operation.ALL, BOOLEAN, *tests)


def term(typer: Typer, node: Node) -> Typed | None:
    match node.op, node.name, node.args:
        case Op.OPERATOR, ("->>",), [_, _] if member := _member(typer, node):
            return made(node, Operation.JSON_TEXT, TEXT, member)
        case Op.OPERATOR, ("#>>",), [_, _] if member := _at_path(typer, node):
            return made(node, Operation.JSON_TEXT, TEXT, member)
        case Op.CALL, ("jsonb_typeof",), [argument] if document := _of_kind(typer, argument, Container.JSON):
            return made(node, Operation.JSON_TYPE, TEXT, document)
        case Op.CALL, ("jsonb_array_length",), [argument] if document := _of_kind(typer, argument, Container.JSON):
            return made(node, Operation.JSON_LENGTH, INTEGER, document)
        case Op.CALL, ("cardinality" | "array_length",), [argument, *_]:
            array = _of_kind(typer, argument, Container.ARRAY)
            return _size(node, array) if array else None
        case Op.SPECIAL, ("element",), [argument, Node(op=Op.NULL), index]:
            if array := _of_kind(typer, argument, Container.ARRAY):
                assert array.type.element
                return made(node, Operation.ELEMENT, array.type.element, array, _element(typer, index, INTEGER))
        case Op.CALL, (name,), _ if type_named(name).container is Container.RANGE:  # as the key of an exclusion
            return _container(typer, node)
    return None


def _size(node: Node, array: Typed) -> Typed:
    """An empty array has no dimension, and so no length."""
    size = made(node, Operation.CARDINALITY, INTEGER, array)
    if node.text == "cardinality" and len(node.args) == 1:
        return size
    if node.text == "cardinality" or list(map(whole_number, node.args[1:])) != [1]:
        raise refused(node)
    is_empty = Comparison(Operation.COMPARE, BOOLEAN, (size, integer(node, 0)), origin(node), "=")
    return replace(size, operation=Operation.NULL_IF, args=(size, is_empty))
