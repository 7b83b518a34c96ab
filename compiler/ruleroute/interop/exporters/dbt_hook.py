"""A macro for dbt's post-hook, which gives a table model its constraints each time that it is built."""

import json

from ruleroute.diagnostics import refusal
from ruleroute.engine.capabilities import WritesHooks
from ruleroute.interop.exporters.dbt import as_text
from ruleroute.interop.exporters.losses import Losses
from ruleroute.interop.importers.dbt.building import MACRO
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.project import Project
from ruleroute.routing.hooked import route_for_hook
from ruleroute.routing.keys import may_be_constraint

_BACKUP = "__dbt_backup"


def macro(project: Project, lose: Losses) -> str:
    engine = WritesHooks.of(project.engine)
    tables = route_for_hook(project.rule_set, project.schema, project.written_in, project.engine)
    if not any(table.materialized for table in project.rule_set.tables):
        remedy = "Give dbt's table models `materialized: table`, as `ruleroute import --merge` does."
        raise refusal("the rules do not say how dbt builds any table", remedy=remedy)
    lines = [f"{{% macro {MACRO}() %}}", "{% set built = [this.schema | lower, this.identifier | lower] %}"]
    for table in tables:
        for routed in filter(_is_left_out, table.rules):
            lose(table, routed, f"it is left out: {routed.reason}")
        additions = list(project.matcher.match(table, None).wanted)
        if statements := engine.hook(additions, project.schema, _BACKUP, discreet=project.rule_set.has_marks):
            name = ", ".join(map(_constant, (table.name.schema, table.name.name)))
            lines += ["", f"{{% if built == [{name}] %}}", *(f"{as_text(sql)};" for sql in statements), "{% endif %}"]
    return "\n".join([*lines, "{% endmacro %}", ""])


def _is_left_out(routed: RoutedRule) -> bool:
    """Nobody expects a warning to be a constraint."""
    return routed.route is Route.PIPELINE and may_be_constraint(routed.rule)


def _constant(name: str) -> str:
    """In lower case, since dbt may leave a name for the engine to fold. No brace can start a tag."""
    return json.dumps(name.lower(), ensure_ascii=False).replace("{", "\\x7b").replace("}", "\\x7d")
