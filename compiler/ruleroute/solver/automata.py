"""Which of some patterns one text can match at once, and at which lengths.

Z3 has strings of its own, but its versions have given up on plain equalities, run for minutes, or proven what is false.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from string import ascii_letters, digits, punctuation

from ruleroute.sql.expressions.patterns import ANY, Anchor, Character, Choice, Piece, Repeat

# For each pattern, whether it matches.
Matches = tuple[bool, ...]
_State = tuple[frozenset[int], ...]

_MOST_PLACES = 5000
_MOST_STATES = 1500
_MOST_LAYERS = 400
# Of the texts that lead to one state, so many are kept. With two it is known whether there is only one.
_KEPT = 3
# The plainest first.
_CHARACTERS = ascii_letters + digits + " " + punctuation + "\t\n\xe9\u4e00\u4e01"


class TooLarge(Exception):
    pass


class _Pattern:
    """As places, between which a character or an anchor leads."""

    def __init__(self, pattern: Choice) -> None:
        self.ways: list[list[tuple[Character | Anchor | None, int]]] = [[], [(ANY, 1)]]
        self.ways[0].append((ANY, 0))
        self.ways[self._after(pattern, 0)].append((None, 1))

    def _place(self, *origins: tuple[int, Character | Anchor | None]) -> int:
        if len(self.ways) > _MOST_PLACES:
            raise TooLarge
        for origin, label in origins:
            self.ways[origin].append((label, len(self.ways)))
        self.ways.append([])
        return len(self.ways) - 1

    def _after(self, piece: Piece, place: int) -> int:
        if isinstance(piece, Choice):
            ends = []
            for pieces in piece.options:
                end = self._place((place, None))
                for part in pieces:
                    end = self._after(part, end)
                ends.append(end)
            return self._place(*((end, None) for end in ends))
        if not isinstance(piece, Repeat):
            return self._place((place, piece))
        for _ in range(piece.least):
            place = self._after(piece.item, place)
        ends = [self._place((place, None))]
        if piece.most is None:
            self.ways[self._after(piece.item, ends[0])].append((None, ends[0]))
        for _ in range((piece.most or 0) - piece.least):
            ends.append(self._after(piece.item, ends[-1]))
        return self._place(*((end, None) for end in ends))

    def spread(self, places: set[int] | frozenset[int], *anchors: Anchor) -> frozenset[int]:
        """With those that take no character to reach."""
        reached = list(places)
        known = set(reached)
        for place in reached:
            for label, other in self.ways[place]:
                if (label is None or (isinstance(label, Anchor) and label in anchors)) and other not in known:
                    known.add(other)
                    reached.append(other)
        return frozenset([1] if 1 in known else known)

    def step(self, places: frozenset[int], char: str) -> frozenset[int]:
        ways = (way for place in places for way in self.ways[place])
        return self.spread({other for label, other in ways if isinstance(label, Character) and _takes(label, char)})


def _takes(character: Character, char: str) -> bool:
    code = ord(char)
    for first, last in character.spans:
        if code <= last:
            return first <= code
    return False


@dataclass
class Automaton:
    """Its methods raise TooLarge."""

    patterns: Sequence[Choice]
    _steps: dict[tuple[_State, str], _State] = field(default_factory=dict)
    _nexts: dict[_State, dict[_State, list[str]]] = field(default_factory=dict)
    _states: dict[_State, Matches] = field(default_factory=dict)
    # For each length, the states that some texts lead to.
    _layers: list[dict[_State, list[str]]] = field(default_factory=list)

    @cached_property
    def _parts(self) -> list[_Pattern]:
        return list(map(_Pattern, self.patterns))

    @cached_property
    def _alphabet(self) -> list[list[str]]:
        """Two characters of each kind that the patterns tell apart."""
        labels = {id(label): label for part in self._parts for ways in part.ways for label, _ in ways}
        classes = list({label: None for label in labels.values() if isinstance(label, Character)})
        named = (chr(max(label.spans[0][0], 1)) for label in classes)
        kinds: dict[tuple[bool, ...], list[str]] = {}
        for char in dict.fromkeys([*_CHARACTERS, *named]):
            kinds.setdefault(tuple(_takes(label, char) for label in classes), []).append(char)
        return [chars[:2] for chars in kinds.values()]

    @cached_property
    def _start(self) -> _State:
        return tuple(part.spread({0}, Anchor.START) for part in self._parts)

    def _step(self, state: _State, char: str) -> _State:
        if (state, char) not in self._steps:
            self._steps[state, char] = tuple(
                part.step(places, char) for part, places in zip(self._parts, state, strict=True)
            )
        return self._steps[state, char]

    def _at_end(self, state: _State, *, is_empty: bool) -> Matches:
        if is_empty or state not in self._states:
            anchors = list(Anchor) if is_empty else [Anchor.END]
            matches = tuple(1 in part.spread(places, *anchors) for part, places in zip(self._parts, state, strict=True))
            return matches if is_empty else self._states.setdefault(state, matches)
        return self._states[state]

    def matches(self, text: str) -> Matches:
        state = self._start
        for char in text:
            state = self._step(state, char)
        return self._at_end(state, is_empty=not text)

    def _next(self, state: _State) -> dict[_State, list[str]]:
        """Each with the characters that lead there."""
        if state not in self._nexts:
            if len(self._nexts) >= _MOST_STATES:
                raise TooLarge
            for chars in self._alphabet:
                self._nexts.setdefault(state, {}).setdefault(self._step(state, chars[0]), []).extend(chars)
        return self._nexts[state]

    def _layer(self, length: int) -> dict[_State, list[str]]:
        layers = self._layers
        while len(layers) <= length:
            if len(layers) > 2 and layers[-1].keys() == layers[-2].keys():
                return self._lengthened(layers[-1], length + 1 - len(layers))
            layer: dict[_State, list[str]] = {} if layers else {self._start: [""]}
            for state, texts in layers[-1].items() if layers else ():
                for other, chars in self._next(state).items():
                    if len(kept := layer.setdefault(other, [])) < _KEPT:
                        kept += [text + char for char in chars[:_KEPT] for text in texts][: _KEPT - len(kept)]
            layers.append(layer)
        return layers[length]

    def _lengthened(self, layer: dict[_State, list[str]], more: int) -> dict[_State, list[str]]:
        """Of a layer whose states all come again in the next, so that each can be traced back for ever."""
        before = {other: (state, chars[0]) for state in layer for other, chars in self._next(state).items()}
        longer = {}
        for end in layer:
            state, tail = end, []
            for _ in range(more):
                state, char = before[state]
                tail.append(char)
            longer[end] = [text + "".join(reversed(tail)) for text in layer[state]]
        return longer

    def texts(self, length: int) -> dict[Matches, list[str]]:
        """A few for each way in which a text of that length can match."""
        found: dict[Matches, list[str]] = {}
        for state, texts in self._layer(length).items():
            found.setdefault(self._at_end(state, is_empty=not length), []).extend(texts)
        return found

    @cached_property
    def settled(self) -> int:
        """A length from which on every text can match in the same ways."""
        for length in range(1, _MOST_LAYERS):
            if self._layer(length).keys() == self._layer(length + 1).keys():
                return length + 1
        raise TooLarge

    def shortest(self) -> Iterator[str]:
        """For each way to match, the shortest texts that are not empty."""
        states: set[_State] = set()
        ways: set[Matches] = set()
        for length in range(1, _MOST_LAYERS):
            if states >= self._layer(length).keys():
                return
            states.update(self._layer(length))
            found = self.texts(length)
            yield from (text for matches, texts in found.items() if matches not in ways for text in texts[:_KEPT])
            ways.update(found)
