"""What several classifications make together, and what a name suggests."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ruleroute.model.names import words
from ruleroute.model.privacy import SENSITIVITIES, Classification

MIXED = "mixed"

_CATEGORIES = {
    frozenset({"given_name", "first_name", "middle_name", "family_name", "last_name", "name"}): "name",
    frozenset({"street", "city", "postcode", "address"}): "address",
    frozenset({"email", "phone", "address", "contact"}): "contact",
}
# Each is matched against the end of a name's words.
_SUGGESTIONS = {
    "email": "(e ?)?mail( address)?",
    "phone": "(tele|cell|mobile )?phone( number| no)?|mobile|fax",
    "name": "(first|last|middle|given|family|full|sur|maiden) ?name",
    "address": r"(street|home|postal|billing|shipping) address|address( ?line)?( \d)?"
    "|street|post(al)? ?code|zip( ?code)?",
    "birth_date": "birth ?(date|day)|date of birth|dob|born( on| at)?",
    "national_id": "ssn|(social security|passport|national id|tax id)( number| no)?",
    "payment": "iban|(credit )?card (number|no)",
    "ip_address": "ip( addr(ess)?)?",
}


def strictest(levels: Iterable[str | None]) -> str | None:
    return max(filter(None, levels), key=SENSITIVITIES.index, default=None)


def is_below(level: str | None, other: str | None) -> bool:
    return level is not None and strictest([level, other]) != level


def together(parts: Sequence[Classification], mapping: Mapping[frozenset[str], str]) -> Classification:
    """PII if any is, and not PII only if all are known not to be."""
    personal = [part for part in parts if part.pii]
    policies = {part.masking_policy for part in personal or parts}
    only_policy = policies.pop() if len(policies) == 1 else None
    return Classification(
        pii=_pii(parts),
        pii_category=_category(frozenset(part.pii_category for part in personal if part.pii_category), mapping),
        sensitivity=strictest(part.sensitivity for part in parts),
        masking_policy=only_policy,
    )


def _pii(parts: Sequence[Classification]) -> bool | None:
    if any(part.pii for part in parts):
        return True
    if parts and all(part.pii is False for part in parts):
        return False
    return None


def _category(categories: frozenset[str], mapping: Mapping[frozenset[str], str]) -> str | None:
    if len(categories) < 2:
        return min(categories, default=None)
    for known in (mapping, _CATEGORIES):
        if covering := [group for group in known if categories <= group]:
            return known[min(covering, key=len)]
    return MIXED


def suggested_category(column: str) -> str | None:
    spoken = " ".join(words(column))
    if re.match(r"(is|has|n|num) ", spoken):
        return None
    starts = {}
    for category, pattern in _SUGGESTIONS.items():
        if match := re.search(rf"\b(?:{pattern})$", spoken):
            starts[category] = match.start()
    # The longest match wins.
    return min(sorted(starts), key=starts.__getitem__, default=None)
