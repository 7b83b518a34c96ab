from collections.abc import Sequence


def first_few(names: Sequence[str], most: int) -> str:
    listed = ", ".join(names[:most])
    if len(names) > most:
        listed += f" and {len(names) - most:,} more"
    return listed
