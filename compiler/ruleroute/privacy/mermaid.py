"""The lineage of what is sensitive or unresolved, as a Mermaid flowchart."""

import re
from itertools import groupby

from ruleroute.privacy.analysis import Analysis


def flowchart(analysis: Analysis) -> str:
    of = analysis.propagation.of
    shown = (
        c
        for c in analysis.propagation.columns
        if of(c).is_unresolved or any(of(s).said.is_sensitive for s in (c, *of(c).sources))
    )
    sources = {column: sorted(of(column).sources) for column in sorted(shown)}
    ids = {
        column: f"c{at}"
        for at, column in enumerate(sorted({*sources, *(s for listed in sources.values() for s in listed)}))
    }
    lines = ["flowchart LR"]
    for at, (table, columns) in enumerate(groupby(ids, key=lambda column: column.table)):
        lines.append(f'  subgraph t{at}["{_text(str(table))}"]')
        for column in columns:
            said = of(column).said
            label = _text(column.name) + (f" ({said.sensitivity})" if said.sensitivity else "")
            style = ":::unresolved" if of(column).is_unresolved else ":::pii" * bool(said.pii)
            lines.append(f'    {ids[column]}["{label}"]{style}')
        lines.append("  end")
    for column, listed in sources.items():
        lines += (f"  {ids[source]} -->|{of(column).said.propagation_method}| {ids[column]}" for source in listed)
    return "\n".join(
        [*lines, "  classDef pii stroke:#c62828,stroke-width:2px", "  classDef unresolved stroke-dasharray:4", ""]
    )


def _text(name: str) -> str:
    return re.sub(r"[^\w .]", lambda char: f"#{ord(char[0])};", name)
