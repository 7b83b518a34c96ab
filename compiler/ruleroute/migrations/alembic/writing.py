"""Adds the two halves of a plan to the user's Alembic project."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from alembic.config import Config
from alembic.script import Script, ScriptDirectory
from alembic.util import rev_id

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.migrations.alembic.convention import convention_of
from ruleroute.migrations.alembic.environment import Environment
from ruleroute.migrations.alembic.source import Source, source, stamp, template_of
from ruleroute.migrations.plan.rollout import Coder
from ruleroute.migrations.plan.sequence import Half
from ruleroute.migrations.python_code import indented
from ruleroute.model.orm import Models
from ruleroute.model.results import Revision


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
            config = Config(_if_there(ini), _if_there(toml), section, cmd_opts=Namespace(quiet=True))
            scripts = ScriptDirectory.from_config(config)
            if head == "head" and len(heads := scripts.get_heads()) > 1:
                remedy = f"Merge them with `alembic merge heads`, or choose one with --head: {', '.join(heads)}."
                raise refusal("the Alembic project has several heads", Place(str(path)), remedy)
            return AlembicProject(config, scripts, scripts.get_revision(head))

    def environment(self, found: Diagnostics) -> Environment:
        return Environment.read(self.config, self.scripts, found)

    def models(self, environment: Environment, engine: Dialect) -> Models:
        texts = (path.read_text(errors="replace") for path in self._files())
        words = {word for text in texts for word in re.findall(r"\w+", text)}
        convention = convention_of(environment.metadata, engine.default_schema)
        return Models(environment.tables(engine), convention=convention, has_used=words.__contains__)

    def require_upgraded(self, applied: Collection[str], rollout: str, tables: Collection[str]) -> None:
        """A plan that starts before an earlier one on the same tables would neither follow that nor undo itself."""
        if self.head is None or self._has(rollout):
            return
        with _reporting(Path(self.scripts.dir)):
            history = list(self.scripts.iterate_revisions(self.head.revision, "base"))
            known = {script.revision for script in self.scripts.walk_revisions()}.intersection(applied)
            done = {script.revision for top in known for script in self.scripts.iterate_revisions(top, "base")}
        for script in (script for script in history if script.revision not in done):
            text = Path(script.path).read_text(errors="replace")
            if stamp("") in text and any(re.search(rf"# {re.escape(table)}[,:]", text) for table in tables):
                message = f"the database lacks the revision {script.revision}, which changes the same tables"
                raise refusal(message, Place(_shortest(script.path)), "Run `alembic upgrade head` first.")

    def _has(self, rollout: str) -> bool:
        return self.head is not None and stamp(rollout) in Path(self.head.path).read_text(errors="replace")

    def warn_unless_plugged_in(self, found: Diagnostics) -> None:
        path = Path(self.scripts.env_py_location)
        if path.is_file() and "ruleroute" not in path.read_text(errors="replace"):
            message = (
                "without ruleroute's plugin, autogenerate sees no rule change, and takes marks out of columns' comments"
            )
            remedy = 'Give context.configure: autogenerate_plugins=["alembic.autogenerate.*", "ruleroute"]'
            found.warn(message, Place(_shortest(str(path))), remedy)

    def write(
        self, coder: Coder, rollout: str, halves: Sequence[Half], message: str, found: Diagnostics
    ) -> tuple[Revision, ...]:
        if self.head and self._has(rollout):
            found.warn(f"the latest revision, {self.head.revision}, makes these changes already")
            return ()
        written: list[Revision] = []
        paths_before = self._files()
        parent = self.head.revision if self.head else "head"
        try:
            for half in (half for half in halves if half.steps):
                with _reporting(template_of(self.scripts)):
                    text = source(coder.code(half.steps, half.undo), rollout, self.scripts)
                title = f"{message} (validate)" if written else message
                script = self._generate(title, parent, text)
                parent = script.revision
                written.append(Revision(revision=script.revision, path=_shortest(script.path), steps=len(half.steps)))
        except BaseException:
            for path in self._files() - paths_before:  # half a plan must not be left to run
                path.unlink()
            raise
        return tuple(written)

    def _files(self) -> set[Path]:
        folders = [*(self.scripts.version_locations or ()), Path(self.scripts.dir, "versions")]
        return {path for folder in folders for path in Path(folder).rglob("*.py")}

    def _generate(self, title: str, parent: str, text: Source) -> Script:
        template = template_of(self.scripts)
        # The message goes into a docstring as it is.
        title = title.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
        upgrades, downgrades = ("\n".join(indented(lines)).lstrip() for lines in (text.upgrades, text.downgrades))
        with _reporting(template), redirect_stdout(sys.stderr):
            script = self.scripts.generate_revision(
                rev_id(),
                title,
                head=parent,
                config=self.config,
                imports=text.imports,
                upgrades=upgrades,
                downgrades=downgrades,
            )
        if not script or not _is_whole(script, text.imports, f"{upgrades}\n{downgrades}"):
            remedy = "Like Alembic's own, it needs ${upgrades}, ${downgrades}, and the imports of `op` and `sa`."
            raise refusal("this template does not make a revision of the steps", Place(str(template)), remedy)
        return script


def _is_whole(script: Script, helpers: str, bodies: str) -> bool:
    """Whether the template has taken the bodies, and imports what they need."""
    names = ["op"]
    if re.search(r"\bsa\.(text|inspect)\(", helpers + bodies):
        names.append("sa")
    if not all(hasattr(script.module, name) for name in names):
        return False
    # A formatter may have changed all but the comments.
    written = Path(script.path).read_text(errors="replace")
    comments = Counter(re.findall(r"(?m)^\s*(?:pass  )?(# .*\S)", bodies))
    return all(written.count(comment) >= times for comment, times in comments.items())


def _if_there(path: Path) -> Path | None:
    return path if path.is_file() else None


def _shortest(path: str) -> str:
    if Path(path).is_relative_to(Path.cwd()):
        return str(Path(path).relative_to(Path.cwd()))
    return path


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
