"""The base of all that an engine may or may not be able to do, with the one refusal for what it cannot."""

from typing import ClassVar, Protocol, Self

from ruleroute.diagnostics import InputError, refusal


class Titled(Protocol):
    """A dialect, its language, or a session."""

    @property
    def title(self) -> str: ...


class Capability:
    # What it lets ruleroute do, as it stands after "cannot".
    ability: ClassVar[str]
    remedy: ClassVar[str] = "Use another engine for this."

    @classmethod
    def of(cls, engine: Titled) -> Self:
        """The same object, as one that has this capability. Raises InputError if it has not."""
        if isinstance(engine, cls):
            return engine
        raise unable(engine.title, cls.ability, cls.remedy)


def unable(title: str, ability: str, remedy: str) -> InputError:
    return refusal(f"on {title}, ruleroute cannot {ability}", remedy=remedy)
