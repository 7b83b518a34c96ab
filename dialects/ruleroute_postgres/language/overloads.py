"""Chooses among overloads and finds common types, by the rules of the manual's "Type Conversion" chapter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ruleroute_postgres.language.library import IMMUTABLE, Library, Routine

# The type of a string constant or NULL, until its context decides.
UNKNOWN = "unknown"

# For each pseudo-type: its family, and how it relates to the family's element type.
_POLYMORPHIC = {
    "anyelement": ("any", "element"),
    "anynonarray": ("any", "nonarray"),
    "anyenum": ("any", "enum"),
    "anyarray": ("any", "array"),
    "anyrange": ("any", "range"),
    "anymultirange": ("any", "multirange"),
    "anycompatible": ("compatible", "element"),
    "anycompatiblenonarray": ("compatible", "nonarray"),
    "anycompatiblearray": ("compatible", "array"),
    "anycompatiblerange": ("compatible", "range"),
    "anycompatiblemultirange": ("compatible", "multirange"),
}


@dataclass(frozen=True, slots=True)
class Match:
    routine: Routine
    # The types that the arguments are converted to, and that of the result; no pseudo-types.
    args: tuple[str, ...]
    result: str


@dataclass(frozen=True, slots=True)
class _Candidate:
    declared: tuple[str, ...]
    match: Match


def category(library: Library, name: str) -> str:
    found = library.type(name)
    return found.category if found else "U"


def _preferred(library: Library, name: str) -> bool:
    found = library.type(name)
    return bool(found and found.preferred)


def is_implicit(library: Library, source: str, target: str) -> bool:
    if source in (target, UNKNOWN) or target == "any":
        return True
    if source.endswith("[]") and target.endswith("[]"):
        return is_implicit(library, library.base(source[:-2]), library.base(target[:-2]))
    if "record" in (source, target):
        return "C" in (category(library, source), category(library, target))
    cast = library.casts.get((source, target))
    return cast is not None and cast.context == "i"


def is_assignable(library: Library, source: str, target: str) -> bool:
    if source.endswith("[]") and target.endswith("[]"):
        source = library.base(source[:-2])
        target = library.base(target[:-2])
        return is_assignable(library, source, target) or category(library, source) == "S"
    cast = library.casts.get((source, target))
    if source == target:
        return True
    return cast.context != "e" if cast else category(library, target) == "S"


def cast_is_immutable(library: Library, source: str, target: str) -> bool | None:
    """None if there is no such cast."""
    if source in (target, UNKNOWN):
        return True
    if source.endswith("[]") and target.endswith("[]"):
        return cast_is_immutable(library, library.base(source[:-2]), library.base(target[:-2]))
    cast = library.casts.get((source, target))
    if cast and cast.volatility:
        return cast.volatility == IMMUTABLE
    before = library.type(source)
    after = library.type(target)
    if before is None or after is None:
        return False
    if cast or "S" in (before.category, after.category):
        return before.output_volatility == after.input_volatility == IMMUTABLE
    return True if is_implicit(library, source, target) else None


def common_type(library: Library, types: Sequence[str]) -> str | None:
    """The type of a CASE, COALESCE or ARRAY over these; unknown if they all are."""
    chosen = UNKNOWN
    for name in types:
        if UNKNOWN not in (name, chosen) and category(library, name) != category(library, chosen):
            return None
        widens = is_implicit(library, chosen, name) and not is_implicit(library, name, chosen)
        if widens and not _preferred(library, chosen):
            chosen = name
    return chosen if all(is_implicit(library, name, chosen) for name in types) else None


def taking_first(library: Library, routines: Sequence[Routine], arg: str) -> list[Routine]:
    """Without the routines that this first argument rules out, whatever the others are."""

    def may_take(declared: str) -> bool:
        return declared in _POLYMORPHIC or is_implicit(library, arg, declared)

    return [r for r in routines if r.variadic or (r.args and may_take(library.base(r.args[0])))]


def resolve(
    library: Library, routines: Sequence[Routine], args: tuple[str, ...], *, operator: bool, spread: bool = True
) -> Match | None:
    """The overload that PostgreSQL would call; None if there is none or no single best one."""
    by_signature: dict[tuple[str, ...], _Candidate] = {}
    for routine in sorted(routines, key=lambda routine: routine.variadic is not None):
        declared = _signature(library, routine, len(args), spread=spread)
        if declared is not None and (match := _instantiate(library, routine, declared, args)):
            by_signature.setdefault(declared, _Candidate(declared, match))
    known = {arg for arg in args if arg != UNKNOWN}
    # An operator's unknown side is first taken to be like its other side.
    exact = (*known, *known) if operator and len(args) == 2 and len(known) == 1 else args
    if exact in by_signature:
        return by_signature[exact].match
    candidates = list(by_signature.values())

    def keep_best(score: Callable[[str, str], bool]) -> list[_Candidate]:
        scores = [sum(a != UNKNOWN and score(a, d) for a, d in zip(args, c.declared, strict=True)) for c in candidates]
        return [candidate for candidate, points in zip(candidates, scores, strict=True) if points == max(scores)]

    candidates = keep_best(lambda arg, declared: arg == declared)
    candidates = keep_best(
        lambda arg, declared: (
            arg == declared or (_preferred(library, declared) and category(library, arg) == category(library, declared))
        )
    )
    if len(candidates) > 1:
        candidates = _by_unknown_categories(library, candidates, args) or candidates
    if len(candidates) > 1 and len(known) == 1:
        alike = (*known,) * len(args)
        candidates = [c for c in candidates if _instantiate(library, c.match.routine, c.declared, alike)]
    return candidates[0].match if len(candidates) == 1 else None


def _by_unknown_categories(library: Library, candidates: list[_Candidate], args: tuple[str, ...]) -> list[_Candidate]:
    """At an unknown argument, strings win; failing that, all candidates must agree on a category."""
    kept = candidates
    for position in (i for i, arg in enumerate(args) if arg == UNKNOWN):
        declared = {candidate.declared[position] for candidate in candidates}
        categories = {category(library, name) for name in declared}
        if "S" not in categories and len(categories) > 1:
            return []
        declared = {name for name in declared if "S" not in categories or category(library, name) == "S"}
        declared = {name for name in declared if _preferred(library, name)} or declared
        kept = [candidate for candidate in kept if candidate.declared[position] in declared]
    return kept


def _signature(library: Library, routine: Routine, count: int, *, spread: bool) -> tuple[str, ...] | None:
    declared = list(routine.args)
    if routine.variadic and spread and count >= len(declared):
        declared[-1:] = [routine.variadic] * (count - len(declared) + 1)
    elif not len(declared) - routine.defaults <= count <= len(declared):
        return None
    return tuple(map(library.base, declared[:count]))


def _instantiate(library: Library, routine: Routine, declared: tuple[str, ...], args: tuple[str, ...]) -> Match | None:
    elements: dict[str, list[str]] = {"any": [], "compatible": []}
    given: dict[str, str] = {}
    for arg, wanted in zip(args, declared, strict=True):
        if wanted not in _POLYMORPHIC:
            if not is_implicit(library, arg, wanted):
                return None
        elif arg != UNKNOWN:
            family, shape = _POLYMORPHIC[wanted]
            element = _element(library, arg, shape)
            if element is None:
                return None
            elements[family].append(element)
            given[wanted] = arg
    compatible = common_type(library, elements["compatible"])
    if len(set(elements["any"])) > 1 or compatible is None:
        return None
    chosen = {
        "any": next(iter(elements["any"]), UNKNOWN),
        "compatible": "text" if compatible == UNKNOWN else compatible,
    }
    if "anyenum" in declared and category(library, chosen["any"]) != "E":
        return None

    def concrete(name: str) -> str:
        if name not in _POLYMORPHIC:
            return library.base(name)
        family, shape = _POLYMORPHIC[name]
        element = chosen[family]
        if shape.endswith("range"):
            ranges = (t.name for t in library.types.values() if t.inner == element and t.kind == shape[0])
            return given.get(name) or next(ranges, name)
        return element + "[]" if shape == "array" else element

    converted = tuple(arg if wanted == "any" else concrete(wanted) for arg, wanted in zip(args, declared, strict=True))
    return Match(routine, converted, concrete(routine.result))


def _element(library: Library, name: str, shape: str) -> str | None:
    found = library.type(name)
    match shape:
        case "array":
            return library.base(name[:-2]) if name.endswith("[]") else None
        case "range" | "multirange":
            return found.inner if found and found.kind == shape[0] else None
        case "nonarray":
            return None if name.endswith("[]") else name
    return name
