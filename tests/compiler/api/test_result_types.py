import ast
import inspect
import subprocess
import sys
from typing import get_args, get_origin, get_type_hints

import ruleroute
from support import ROOT

ERRORS = {"InputError", "RulerouteError", "RulesFailed", "RunError"}
FUNCTIONS = [name for name in ruleroute.__all__ if name.islower()]


def result_types():
    """Our own types in the functions' return annotations, and in those types' fields and properties."""
    found = set()
    pending = [get_type_hints(getattr(ruleroute, name))["return"] for name in FUNCTIONS]
    while pending:
        annotation = pending.pop()
        pending += get_args(annotation)
        annotation = get_origin(annotation) or annotation
        is_ours = inspect.isclass(annotation) and annotation.__module__.startswith("ruleroute")
        if is_ours and annotation not in found:
            found.add(annotation)
            pending += get_type_hints(annotation).values()
            for _, member in inspect.getmembers(annotation, lambda member: isinstance(member, property)):
                pending.append(get_type_hints(member.fget)["return"])
    return found


def test_every_type_in_a_result_is_exported_and_no_other():
    types = result_types()
    assert {kind.__name__ for kind in types} == set(ruleroute.__all__) - ERRORS - set(FUNCTIONS)
    assert [kind for kind in types if getattr(ruleroute, kind.__name__) is not kind] == []


def test_type_checkers_see_every_exported_name():
    tree = ast.parse(inspect.getsource(ruleroute))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    imported = {alias.name for node in imports if node.module.startswith("ruleroute") for alias in node.names}
    assert imported == set(ruleroute.__all__)


def test_the_docs_name_every_exported_type():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in ruleroute.__all__ if name not in FUNCTIONS and f"`{name}`" not in page] == []


def test_importing_the_types_loads_no_parser_or_driver():
    types = ", ".join(name for name in ruleroute.__all__ if name not in FUNCTIONS)
    code = f"import sys; from ruleroute import {types}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pglast", "psycopg", "rich", "sqlglot", "yaml"} & set(loaded)
