"""Orders a plan's actions tenant by tenant."""

from collections import deque
from collections.abc import Mapping, Sequence

from ruleroute.model.names import TableName
from ruleroute.model.steps import Action


def tenant_of(action: Action, tenants: Mapping[TableName, str]) -> str | None:
    subject = action.proves or action.removes or next(iter(action.steps), None)
    return tenants.get(subject.table) if subject else None


def in_turns(actions: Sequence[Action], tenants: Mapping[TableName, str]) -> tuple[Action, ...]:
    """What the tenants share is added before them, and dropped after them. Each keeps its own order."""
    queues: dict[str | None, deque[Action]] = {None: deque()}
    for action in actions:
        queues.setdefault(tenant_of(action, tenants), deque()).append(action)
    ordered: dict[Action, None] = {}

    def take_up_to(last: Action) -> None:
        queue = queues[tenant_of(last, tenants)]
        while last not in ordered:
            action = queue.popleft()
            for need in action.needs:
                take_up_to(need)
            ordered[action] = None

    shared = queues[None]
    while shared and not shared[0].removes and all(need in ordered for need in shared[0].needs):
        take_up_to(shared[0])
    for tenant in (*sorted(filter(None, queues)), None):
        if queues[tenant]:
            take_up_to(queues[tenant][-1])
    return tuple(ordered)
