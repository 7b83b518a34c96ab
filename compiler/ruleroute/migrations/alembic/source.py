"""Puts the code of a plan where a project's template takes it."""

from dataclasses import dataclass
from pathlib import Path

from alembic.script import ScriptDirectory

from ruleroute.migrations.python_code import comment
from ruleroute.model.steps import Code

_NOTHING_TO_UNDO = "pass  # What has been validated stays so. It refuses no row that was accepted before."


@dataclass(frozen=True)
class Source:
    """For the template's variables of these names."""

    imports: str
    upgrades: tuple[str, ...]
    downgrades: tuple[str, ...]


def stamp(rollout: str) -> str:
    return f"ruleroute, plan {rollout}"


def template_of(scripts: ScriptDirectory) -> Path:
    return Path(scripts.dir, "script.py.mako")


def source(code: Code, rollout: str, scripts: ScriptDirectory | None) -> Source:
    downgrade = code.downgrade or (_NOTHING_TO_UNDO,)
    if scripts and "imports" in template_of(scripts).read_text(errors="replace"):
        # Alembic sorts what goes there, and this comes after `import`.
        return Source(f'written_by = "{stamp(rollout)}"\n\n\n{code.helpers}\n', code.upgrade, downgrade)
    helpers = comment(f"Written by {stamp(rollout)}."), *code.helpers.split("\n"), ""
    return Source("", (*helpers, *code.upgrade), (*helpers, *downgrade))
