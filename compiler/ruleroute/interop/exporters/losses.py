"""What the other tool cannot hold."""

from dataclasses import dataclass, field

from ruleroute.model.exchange import Loss
from ruleroute.model.routes import RoutedRule, RoutedTable


@dataclass
class Losses:
    found: list[Loss] = field(default_factory=list)

    def __call__(self, table: RoutedTable, routed: RoutedRule | None, reason: str) -> None:
        rule = routed.rule.name if routed else None
        self.found.append(Loss(table=str(table.name), rule=rule, reason=reason))
