"""The inputs of a load whose rows could come to stand twice in the target."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Input:
    """A file, or a staging table's rows."""

    name: str
    # Of the content, whatever the order of its rows.
    digest: str
    # The run that has loaded it already. Its rows that were loaded then count as unchanged.
    loaded_by: int | None = None


@dataclass(frozen=True, slots=True)
class Inputs:
    """One table's."""

    all: tuple[Input, ...] = ()
    # The names of those that are loaded once more, so that their rows are nobody's twins.
    appended: frozenset[str] = frozenset()
    # The target has lost all that earlier inputs gave it.
    target_was_empty: bool = False

    @classmethod
    def recognised(cls, digests: Mapping[str, str], loaded_by: Mapping[str, int], *, append: bool) -> "Inputs":
        """From each input's digest by its name, and each earlier input's run by its digest."""
        if append:
            appended = frozenset(name for name, digest in digests.items() if digest in loaded_by)
            return cls(tuple(Input(name, digest) for name, digest in digests.items()), appended)
        return cls(tuple(Input(name, digest, loaded_by.get(digest)) for name, digest in digests.items()))

    @property
    def repeated(self) -> list[Input]:
        return [given for given in self.all if given.loaded_by]

    @property
    def with_twins(self) -> list[Input]:
        return [given for given in self.all if given.name not in self.appended]
