"""Adds the two halves of a plan to the user's Alembic project."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from alembic.config import Config
from alembic.script import Script, ScriptDirectory
from alembic.util import rev_id

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.dialect import Rollout
from ruleroute.model.results import Revision
from ruleroute.model.steps import Step
from ruleroute.planning.rollout import Migration
from ruleroute.revisions.source import MARKER, indented, python_lines

_FIRST = "Guards new rows, and drops what no rule calls for any more."
_SECOND = (
    "Proves that the old rows obey, and drops what has been replaced. If it fails, clean the rows and run it again."
)
_NOTHING_TO_UNDO = "# What has been validated stays so: that refuses no row which was accepted before.\n    pass"


@dataclass(frozen=True)
class AlembicProject:
    config: Config
    scripts: ScriptDirectory
    head: Script | None

    @staticmethod
    def open(path: Path, section: str, head: str) -> "AlembicProject":
        """As Alembic does, it reads a pyproject.toml beside the .ini file too."""
        if not path.is_file():
            remedy = "Name it with -c. To start an Alembic project, run `alembic init migrations`."
            raise refusal("no such Alembic configuration", Place(str(path)), remedy)
        toml = path if path.suffix == ".toml" else path.with_name("pyproject.toml")
        ini = path.with_name("alembic.ini") if path == toml else path
        with _reporting(path):
            config = Config(
                ini if ini.is_file() else None,
                toml if toml.is_file() else None,
                section,
                cmd_opts=Namespace(quiet=True),
            )
            scripts = ScriptDirectory.from_config(config)
            if head == "head" and len(heads := scripts.get_heads()) > 1:
                remedy = f"Merge them with `alembic merge heads`, or choose one with --head: {', '.join(heads)}."
                raise refusal("the Alembic project has several heads", Place(str(path)), remedy)
            return AlembicProject(config, scripts, scripts.get_revision(head))

    def write(self, migration: Migration, message: str, found: Diagnostics) -> tuple[Revision, ...]:
        order = migration.order
        stamp = f"Written by ruleroute, plan {order.rollout}."
        if self.head and stamp in Path(self.head.path).read_text(errors="replace"):
            found.warn(f"the latest revision, {self.head.revision}, makes these changes already")
            return ()
        halves = [(half, said) for half, said in ((order.first, _FIRST), (order.second, _SECOND)) if half.steps]
        written: list[Revision] = []
        paths_before = self._files()
        try:
            for half, said in halves:
                upgrades = _body(migration.engine, half.steps, f"{stamp}\n{said}")
                downgrades = _body(migration.engine, half.undo, "") if half.undo else _NOTHING_TO_UNDO
                title = message + " (validate)" * bool(written)
                parent = written[-1].revision if written else self.head.revision if self.head else "head"
                script = self._generate(title, parent, upgrades, downgrades)
                written.append(Revision(revision=script.revision, path=_shortest(script.path), steps=len(half.steps)))
        except BaseException:
            for path in self._files() - paths_before:  # half a plan must not be left to run
                path.unlink()
            raise
        return tuple(written)

    def _files(self) -> set[Path]:
        folders = [*(self.scripts.version_locations or ()), Path(self.scripts.dir, "versions")]
        return {path for folder in folders for path in Path(folder).rglob("*.py")}

    def _generate(self, title: str, parent: str, upgrades: str, downgrades: str) -> Script:
        template = Path(self.scripts.dir, "script.py.mako")
        # The message goes into a docstring as it is.
        title = title.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
        with _reporting(template), redirect_stdout(sys.stderr):
            script = self.scripts.generate_revision(
                rev_id(), title, head=parent, config=self.config, imports="", upgrades=upgrades, downgrades=downgrades
            )
        text = Path(script.path).read_text(errors="replace") if script else ""
        names = {"op", *["sa"] * ("sa.text(" in upgrades + downgrades)}
        if (
            not script
            or text.count(MARKER) < (upgrades + downgrades).count(MARKER)
            or not all(hasattr(script.module, n) for n in names)
        ):
            remedy = "Like Alembic's own, it needs ${upgrades}, ${downgrades}, and the imports of `op` and `sa`."
            raise refusal("this template does not make a revision of the steps", Place(str(template)), remedy)
        return script


def _body(engine: Rollout, steps: Sequence[Step], heading: str) -> str:
    return "\n".join(indented(python_lines(engine.blocks(steps), heading))).lstrip()


def _shortest(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    """Alembic runs the project's own templates, hooks and revisions, which can raise anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise refusal(
            f"Alembic says: {error}", Place(str(path)), "Check that `alembic revision` works here."
        ) from error
