"""Every way in which a call could resolve, when some of its arguments' types are not known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from math import prod

from ruleroute_postgres.language.library import IMMUTABLE, Library
from ruleroute_postgres.language.overloads import Match, cast_is_immutable, resolve, taking_first

# The types that a value may have: one when it is known.
Types = frozenset[str]

# What a column of unknown type is taken to be: one type for each way of behaving that is in common use.
OPEN: Types = frozenset(
    [
        "bool",
        "int4",
        "int8",
        "numeric",
        "float8",
        "text",
        "bytea",
        "uuid",
        "jsonb",
        "inet",
        "bit",
        "date",
        "time",
        "timestamp",
        "timestamptz",
        "interval",
        "text[]",
        "int4[]",
        "int4range",
        "daterange",
        "tstzrange",
        "tsvector",
    ]
)

_MAX_COMBINATIONS = 1000
_SPOKEN = {
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "float4": "real",
    "float8": "double precision",
    "bool": "boolean",
    "unknown": "text",
    "bpchar": "char",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    match: Match
    # Why this call is not immutable, going by what the catalog declares.
    unstable: str | None


def spoken(type_name: str) -> str:
    return _SPOKEN.get(type_name, type_name)


def unstable_cast(source: str, target: str) -> str:
    pair = {source, target}
    if "timestamptz" in pair and pair & {"date", "timestamp", "time", "timetz"}:
        advice = "the session's time zone; convert with AT TIME ZONE 'UTC'"
    else:
        advice = "session settings or the catalog"
    return f"converting {spoken(source)} to {spoken(target)} depends on {advice}"


def outcomes(
    library: Library, name: tuple[str, ...], args: tuple[Types, ...], *, operator: bool, spread: bool = True
) -> tuple[Outcome, ...]:
    return _resolver(library)(name, args, operator, spread)


@lru_cache(maxsize=4)  # each reading of a catalog gives a new library, of some megabytes
def _resolver(library: Library) -> Callable[..., tuple[Outcome, ...]]:
    return lru_cache(maxsize=4096)(partial(_resolved, library))


def _resolved(
    library: Library, name: tuple[str, ...], args: tuple[Types, ...], operator: bool, spread: bool
) -> tuple[Outcome, ...]:
    routines = library.visible(library.operators if operator else library.functions, name)
    found: dict[tuple[object, ...], Outcome] = {}
    by_first = {first: taking_first(library, routines, first) for first in args[0]} if args else {}
    for types in _combinations(args):
        candidates = by_first[types[0]] if types else routines
        if match := resolve(library, candidates, types, operator=operator, spread=spread):
            unstable = _instability(library, match, types, operator=operator)
            found[id(match.routine), match.args, unstable] = Outcome(match, unstable)
    return tuple(found.values())


def _combinations(args: tuple[Types, ...]) -> list[tuple[str, ...]]:
    choices = [sorted(types) for types in args]
    if prod(map(len, choices)) <= _MAX_COMBINATIONS:
        return list(product(*choices))
    # Too many to try: let the first argument vary against the rest, which vary together.
    rest = sorted(set().union(*args[1:]))
    return [
        (first, *(other if other in types else types[0] for types in choices[1:]))
        for first, other in product(choices[0], rest)
    ]


def _instability(library: Library, match: Match, types: tuple[str, ...], *, operator: bool) -> str | None:
    routine = match.routine
    converted = list(zip(types, match.args, strict=True))
    # `text || anything` is declared stable, but PostgreSQL replaces it by a cast to text.
    inlined = operator and routine.name == "||" and "anynonarray" in routine.args
    if inlined:
        converted = [(source, "text") for source in types]
    for source, target in converted:
        if not cast_is_immutable(library, source, target):
            return unstable_cast(source, target)
    if inlined or routine.volatility == IMMUTABLE:
        return None
    names = [spoken(name) for name in match.args]
    call = f"{routine.name}({', '.join(names)})"
    if operator:
        call = " ".join([*names[:-1], routine.name, names[-1]])
    if routine.definition is not None:
        return f"{call} is not declared IMMUTABLE"
    if routine.volatility != "s":
        return f"{call} is volatile: its result can differ from one call to the next"
    if "timestamptz" in match.args and routine.name != "to_char":
        return f"{call} depends on the session's time zone; convert with AT TIME ZONE 'UTC'"
    return f"{call} is not immutable: its result can depend on session settings"
