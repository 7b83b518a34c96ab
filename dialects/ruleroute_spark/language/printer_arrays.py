"""Prints operations on arrays."""

from ruleroute.model.typed import Comparison, Operation, Typed
from ruleroute.model.value_types import MOMENTS, Container, Family
from ruleroute.sql.expressions.printer import Printer, refused
from ruleroute.sql.syntax import only_if

# Those that Spark compares as they stand.
_PLAIN = (Family.INTEGER, Family.TEXT, Family.BOOLEAN, Family.UUID, *MOMENTS)
_ELEMENT = "ruleroute_element"


class ArraysPrinter(Printer):
    def print_array(self, node: Typed) -> str:
        return f"CAST(array({self.listed(node.args)}) AS {self.type_name(node, node.type)})"

    def print_cardinality(self, node: Typed) -> str:
        return f"array_size({self.value(node.args[0])})"

    def print_element(self, node: Typed) -> str:
        array, place = map(self.value, node.args)
        return f"get({array}, TRY_CAST({place} - 1L AS INT))"

    def _operands(self, node: Typed) -> list[str]:
        kinds = [arg.type.element or arg.type for arg in node.args]
        is_array = node.args[1].type.container is Container.ARRAY
        is_plain = kinds[0].family is kinds[1].family and kinds[0].family in _PLAIN
        if not (is_array and is_plain) or any(kind.collation for kind in kinds):
            raise refused(node, f"{node.origin.what} on these types")
        return [self.value(arg) for arg in node.args]

    def print_any_element(self, node: Comparison) -> str:
        value, array = self._operands(node)
        if node.args[0].family is Family.TEXT and node.symbol not in ("=", "<>"):
            raise refused(node, "the order of text, which follows a collation,")
        function = "exists" if node.operation is Operation.ANY_ELEMENT else "forall"
        return f"{function}({array}, {_ELEMENT} -> {value} {node.symbol} {_ELEMENT})"

    print_all_elements = print_any_element

    def print_contains(self, node: Typed) -> str:
        outer, inner = self._operands(node)
        each = f"forall({inner}, {_ELEMENT} -> array_contains({outer}, {_ELEMENT}) IS TRUE)"
        return only_if(f"{outer} IS NOT NULL", each)

    def print_overlaps(self, node: Typed) -> str:
        one, other = self._operands(node)
        return only_if(f"{one} IS NOT NULL AND {other} IS NOT NULL", f"arrays_overlap({one}, {other}) IS TRUE")
