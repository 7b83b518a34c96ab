"""The Alembic plugin. Alembic loads it on every start, so the real work is imported only when it is switched on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.autogenerate.api import AutogenContext
    from alembic.operations.ops import UpgradeOps
    from alembic.runtime.plugins import Plugin
    from alembic.util import PriorityDispatchResult


def setup(plugin: "Plugin") -> None:
    from alembic.util import DispatchPriority

    # Last, so that the models' changes are there to be seen.
    plugin.add_autogenerate_comparator(_compare, "autogenerate", priority=DispatchPriority.LAST)


def _compare(context: "AutogenContext", upgrade: "UpgradeOps") -> "PriorityDispatchResult":
    from alembic.util import PriorityDispatchResult

    from ruleroute.migrations.alembic.autogenerate import add_rule_changes

    add_rule_changes(context, upgrade)
    return PriorityDispatchResult.CONTINUE
