"""Prints operations on arrays, ranges and JSON."""

from ruleroute.model.typed import Comparison, Constant, Operation, Typed
from ruleroute.model.value_types import Container, Family
from ruleroute.sql.expressions.printer import Printer, refused, whole_number
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.sql import containers
from ruleroute_duckdb.sql.text import let, literal, raising

# Those that DuckDB compares as they stand.
_PLAIN_ELEMENTS = (Family.INTEGER, Family.TEXT, Family.BOOLEAN, Family.DATE, Family.TIMESTAMP, Family.UUID)
_JSON_TYPES = {"OBJECT": "object", "ARRAY": "array", "VARCHAR": "string", "BOOLEAN": "boolean", "NULL": "null"}
_JSON_TYPES |= dict.fromkeys(("BIGINT", "UBIGINT", "DOUBLE"), "number")


def _family(node: Typed) -> Family:
    """Of its elements, or of itself if it is one."""
    return (node.type.element or node.type).family


class ContainersPrinter(Printer):
    def print_array(self, node: Typed) -> str:
        return f"CAST([{self.listed(node.args)}] AS {self.type_name(node, node.type)})"

    def print_cardinality(self, node: Typed) -> str:
        return f"CAST(len({self.value(node.args[0])}) AS INTEGER)"

    def print_element(self, node: Typed) -> str:
        array, place = map(self.value, node.args)
        return only_if(f"{place} > 0", f"list_extract({array}, {place})")

    def _require_alike(self, node: Typed) -> None:
        one, other = map(_family, node.args)
        if one is not other or one not in (*_PLAIN_ELEMENTS, Family.ZONED):
            raise refused(node, f"{node.origin.what} on these types")

    def print_any_element(self, node: Comparison) -> str:
        self._require_alike(node)
        if _family(node.args[1]) is Family.TEXT and node.symbol not in ("=", "<>"):
            raise refused(node, "the order of text, which follows a collation,")
        value, array = map(self.value, node.args)
        decides = "true" if node.operation is Operation.ANY_ELEMENT else "false"
        tests = f"list_transform({array}, lambda ruleroute_element: {value} {node.symbol} ruleroute_element)"

        def joined(each: str) -> str:
            otherwise = f"WHEN list_count({each}) = len({each}) THEN NOT {decides}"
            return f"CASE WHEN list_contains({each}, {decides}) THEN {decides} {otherwise} END"

        return let("tests", tests, joined)

    print_all_elements = print_any_element

    def print_range(self, node: Typed) -> str:
        *bounds, brackets = node.args
        assert isinstance(brackets, Constant)
        lower, upper = (containers.step_of(self.value(bound), _family(node)) for bound in bounds)
        has_lower, has_upper = (str(bracket in "[]").lower() for bracket in brackets.text)
        is_wrong = containers.is_no_range(lower, upper, has_lower, has_upper, node.type.element or node.type)
        return raising(is_wrong, "these bounds make no range", containers.range_of(lower, upper, has_lower, has_upper))

    def print_is_empty(self, node: Typed) -> str:
        return f"({containers.is_empty(self.value(node.args[0]))})"

    def print_contains(self, node: Typed) -> str:
        self._require_alike(node)
        outer, inner = map(self.value, node.args)
        if node.args[0].type.container is Container.ARRAY:
            test = f"list_has_all({outer}, {inner}) AND list_count({inner}) = len({inner})"
        elif node.args[1].type.container:
            is_inside = f"({outer})['lo'] <= ({inner})['lo'] AND ({inner})['hi'] <= ({outer})['hi']"
            test = f"{containers.is_empty(inner)} OR {is_inside}"
        else:
            step = containers.step_of(inner, _family(node.args[0]))
            test = f"({outer})['lo'] <= {step} AND {step} < ({outer})['hi']"
        return only_if(f"{outer} IS NOT NULL AND {inner} IS NOT NULL", test)

    def print_overlaps(self, node: Typed) -> str:
        self._require_alike(node)
        one, other = map(self.value, node.args)
        if node.args[0].type.container is Container.ARRAY:
            return f"list_has_any({one}, {other})"
        return only_if(f"{one} IS NOT NULL AND {other} IS NOT NULL", " AND ".join(containers.overlap(one, other)))

    def print_json_member(self, node: Typed) -> str:
        document = self.value(node.args[0])
        key = node.args[1]
        assert isinstance(key, Constant)
        place = whole_number(key)
        if place is None:
            pointer = "/" + key.text.replace("~", "~0").replace("/", "~1")
            return only_if(f"json_type({document}) = 'OBJECT'", f"json_extract({document}, {literal(pointer)})")
        member = f"json_extract({document}, {place})"
        if place:
            return member
        # To PostgreSQL a scalar is an array of one.
        return f"CASE WHEN json_type({document}) IN ('OBJECT', 'ARRAY') THEN {member} ELSE json({document}) END"

    def json_text(self, node: Typed) -> str:
        """The text of a number, an array or an object is not the server's. So it stands only where that cannot tell."""
        return f"json_extract_string({self.value(node.args[0])}, '$')"

    def print_json_type(self, node: Typed) -> str:
        cases = " ".join(f"WHEN '{own}' THEN '{word}'" for own, word in _JSON_TYPES.items())
        return f"CASE json_type({self.value(node.args[0])}) {cases} END"

    def print_json_length(self, node: Typed) -> str:
        document = self.value(node.args[0])
        return raising(
            f"json_type({document}) <> 'ARRAY'", "no array", f"CAST(json_array_length({document}) AS INTEGER)"
        )

    def print_json_has(self, node: Typed) -> str:
        document, key = map(self.value, node.args)
        is_key = f"json_type(ruleroute_member) = 'VARCHAR' AND json_extract_string(ruleroute_member, '$') = {key}"
        elements = f"json_extract({document}, '$[*]')"
        members = f"CASE WHEN json_type({document}) = 'ARRAY' THEN {elements} ELSE [json({document})] END"
        among = f"len(list_filter({members}, lambda ruleroute_member: {is_key})) > 0"
        in_object = f"WHEN json_type({document}) = 'OBJECT' THEN list_contains(json_keys({document}), {key})"
        return f"CASE {in_object} WHEN {document} IS NOT NULL THEN {among} END"
