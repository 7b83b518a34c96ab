"""Writes steps as the Python of an Alembic revision."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from ruleroute.diagnostics import printable
from ruleroute.model.marks import Mark
from ruleroute.model.steps import Code, Phase, Step
from ruleroute.python_code import AS_SQL, AUTOCOMMIT, call, code, comment, indented, running, string
from ruleroute_postgres.rollout.calls import HELPERS, Sql, as_python, negated, parts_of
from ruleroute_postgres.rollout.lookups import has_marked
from ruleroute_postgres.rollout.script import LOCK_TIMEOUT, as_block, excusing, standing_alone
from ruleroute_postgres.rollout.writer import SHARE_UPDATE_EXCLUSIVE, Commenting
from ruleroute_postgres.text import qualified, without_layout

_TAG = "$step$"
_HELPERS = {
    "due": '''
def due(*conditions: str) -> bool:
    """Whether the SQL conditions hold. With --sql there is nobody to ask."""
    commit()
    query = sa.text("SELECT " + " AND ".join(conditions or ["true"]))
    return op.get_context().as_sql or bool(op.get_bind().scalar(query))
''',
    "step": f'''
def step(*conditions: str):
    """Runs the loop's body once, as one transaction, if the SQL conditions hold. So an upgrade can be run again."""
    if due(*conditions):
        is_conditional_sql = conditions and op.get_context().as_sql
        if is_conditional_sql:
            op.execute(f"DO {_TAG} BEGIN IF ({{' AND '.join(conditions)}}) IS NOT TRUE THEN RETURN; END IF")
        op.execute("SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")  # queries queue up behind a waiting lock
        yield
        if is_conditional_sql:
            op.execute("END {_TAG}")
    commit()
''',
    "adding": '''
def adding(table: str, name: str, mark: str, *conditions: str):
    """A step that adds a constraint unless it is there, and marks it as this project's."""
    for _ in step("NOT " + has_marked(table, name, " ".join(mark.split()[:2])), *conditions):
        yield
        op.execute(f"""COMMENT ON CONSTRAINT "{name}" ON {table} IS '{mark}'""")
''',
}


def revision_code(steps: Sequence[Step], undo: Sequence[Step], *, discreet: bool) -> Code:
    writer = _Writer(discreet)
    written = code(writer.body(steps), writer.body(undo), _HELPERS | HELPERS)
    # No text of the user's may end the block that it stands in.
    bodies = "\n".join([*written.upgrade, *written.downgrade])
    tag = next(tag for number in count() if (tag := f"$step{number or ''}$") not in bodies)
    marks = "".join(f"{name} = {string(mark)}\n" for mark, name in writer.marks.items())
    heading = f"# By these comments ruleroute knows the constraints as its own.\n{marks}\n\n" if marks else ""
    return replace(written, helpers=heading + written.helpers.replace(_TAG, tag))


@dataclass
class _Writer:
    discreet: bool
    # The constants that keep the marks out of a reader's way: by its text, the name of each.
    marks: dict[str, str] = field(default_factory=dict)

    def body(self, steps: Sequence[Step]) -> list[str]:
        lines = []
        if tables := ", ".join(dict.fromkeys(str(step.table) for step in steps if step.partitions)):
            said = (
                f"Each partition of {tables} needs an index that is built concurrently, and a script from --sql cannot "
                "look for the partitions. Run this revision on the database, or get a script from "
                "`ruleroute compile --db`."
            )
            lines += [f"if {AS_SQL}:", *indented([call("refuse", string(said))])]
        guards = set()
        for step in steps:
            if step in guards:
                continue  # the second half repeats it for new partitions, which is needless within one revision
            if step.phase is Phase.ENFORCE:
                guards.add(step)
            lines += [comment(step.summary), *(self._atomic(step) if step.atomic else self._concurrent(step))]
        if spare := [step.cleanup for step in steps if step.cleanup]:
            said = (
                f"drop the spare index that a rerun of a script from --sql builds ({SHARE_UPDATE_EXCLUSIVE}; no scan)"
            )
            lines += [comment(said), AUTOCOMMIT, *indented(_running(*spare))]
        return lines

    def _atomic(self, step: Step) -> list[str]:
        tests, statements, opening = list(parts_of(step.when)), list(step.statements), ["step"]
        if isinstance(last := statements[-1], Commenting) and (absent := _absence(last)) in tests and not step.scans:
            table, name, mark = last.subject
            tests.remove(absent)
            statements.pop()
            opening = ["adding", string(qualified(table)), string(name), self._constant(name, mark)]
        body = _running(*statements)
        if self.discreet and step.scans:
            body = running("op.execute", as_block(None, map(without_layout, statements), printable(step.masked_error)))
        return [f"for _ in {call(*opening, *map(as_python, tests))}:", *indented(body)]

    def _constant(self, constraint: str, mark: str) -> str:
        stem = re.sub(r"\W+", "_", f"MARK_{constraint}", flags=re.ASCII).upper()
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return self.marks.setdefault(mark, next(name for name in names if name not in self.marks.values()))

    def _concurrent(self, step: Step) -> list[str]:
        body = [AUTOCOMMIT, *indented(_running(*step.statements))]
        if step.partitions:
            found = f"op.get_bind().execute(sa.text({as_python(step.partitions)})).all()"
            body = [f"for schema, table, index in {found}:", *indented(body)]
        if self.discreet and step.obstacle:
            trial = as_block(without_layout(step.obstacle), [excusing(step)], printable(step.masked_error))
            raising = f'raise RuntimeError(f"{{type(error.orig).__name__}}: " + {string(step.masked_error)}) from None'
            body = ["try:", *indented(body), "except sa.exc.DBAPIError as error:", *indented([raising])]
            body = body if step.partitions else [f"if {AS_SQL}:", *indented(running("op.execute", trial)), *body]
        return [f"if {call('due', *map(as_python, parts_of(step.when)))}:", *indented(body)]


def _running(*statements: str) -> list[str]:
    lines = []
    for sql in statements:
        lines += [sql.python] if isinstance(sql, Sql) else running("op.execute", standing_alone(without_layout(sql)))
    return lines


def _absence(commenting: Commenting) -> str | None:
    """The condition that `adding` tests, if that can write this comment."""
    table, name, text = commenting.subject
    mark = Mark.within(text)
    if mark and str(mark) == text and isinstance(has_marked(table, name, text), Sql):
        return negated(has_marked(table, name, mark.any_rollout))
    return None
