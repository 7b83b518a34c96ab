"""Writes steps as the Python of an Alembic revision."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from ruleroute.diagnostics import printable
from ruleroute.migrations.python_code import AS_SQL, AUTOCOMMIT, call, code, comment, indented, running, string
from ruleroute.model.marks import Mark
from ruleroute.model.steps import Around, Call, Code, ConstraintComment, Phase, Sql, Step
from ruleroute_postgres.migrations.plan.calls import HELPERS, as_python, negated
from ruleroute_postgres.migrations.plan.lookups import has_marked
from ruleroute_postgres.migrations.plan.script import LOCK_TIMEOUT, as_block, raising_masked, standing_alone
from ruleroute_postgres.migrations.plan.writer import SHARE_UPDATE_EXCLUSIVE
from ruleroute_postgres.sql.text import qualified, without_layout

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


def revision_code(steps: Sequence[Step], undo: Sequence[Step], around: Around, *, discreet: bool) -> Code:
    writer = _Writer(discreet, around)
    written = code(writer.body(steps), writer.body(undo), _HELPERS | HELPERS)
    # No text of the user's may end the block that it stands in.
    bodies = "\n".join([*written.upgrade, *written.downgrade])
    tag = _TAG
    numbers = count(1)
    while tag in bodies:
        tag = f"$step{next(numbers)}$"
    marks = "".join(f"{name} = {string(mark)}\n" for mark, name in writer.marks.items())
    helpers = written.helpers.replace(_TAG, tag)
    if marks:
        helpers = f"# By these comments ruleroute knows the constraints as its own.\n{marks}\n\n{helpers}"
    return replace(written, helpers=helpers)


@dataclass
class _Writer:
    discreet: bool
    around: Around
    # The constants that keep the marks out of a reader's way: by its text, the name of each.
    marks: dict[str, str] = field(default_factory=dict)

    def body(self, steps: Sequence[Step]) -> list[str]:
        lines = []
        if tables := ", ".join(dict.fromkeys(str(step.table) for step in steps if step.partitions)):
            message = (
                f"Each partition of {tables} needs an index that is built concurrently, and a script from --sql cannot "
                "look for the partitions. Run this revision on the database, or get a script from "
                "`ruleroute compile --db`."
            )
            lines += [f"if {AS_SQL}:", *indented([call("refuse", string(message))])]
        enforced = set()
        for step in steps:
            if step in enforced:
                continue  # the second half repeats it for new partitions, which is needless within one revision
            if step.phase is Phase.ENFORCE:
                enforced.add(step)
            lines.append(comment(step.summary))
            lines += self.around(step.table, self._atomic(step) if step.atomic else self._concurrent(step))
        if spare := [line for s in steps if s.cleanup for line in self.around(s.table, _running(s.cleanup))]:
            message = (
                f"drop the spare index that a rerun of a script from --sql builds ({SHARE_UPDATE_EXCLUSIVE}; no scan)"
            )
            lines += [comment(message), AUTOCOMMIT, *indented(spare)]
        return lines

    def _atomic(self, step: Step) -> list[str]:
        tests = list(step.when)
        statements = list(step.statements)
        opening = ["step"]
        last = statements[-1]
        if isinstance(last, ConstraintComment) and not step.scans and (absent := _absence(last)) and absent in tests:
            tests.remove(absent)
            statements.pop()
            mark = self._constant(last.constraint, last.text)
            opening = ["adding", string(qualified(last.table)), string(last.constraint), mark]
        if self.discreet and step.scans:
            texts = [without_layout(str(statement)) for statement in statements]
            body = running("op.execute", as_block(None, texts, printable(step.masked_error)))
        else:
            body = _running(*statements)
        return [f"for _ in {call(*opening, *map(as_python, tests))}:", *indented(body)]

    def _constant(self, constraint: str, mark: str) -> str:
        if mark not in self.marks:
            name = stem = re.sub(r"\W+", "_", f"MARK_{constraint}", flags=re.ASCII).upper()
            numbers = count(2)
            while name in self.marks.values():
                name = f"{stem}_{next(numbers)}"
            self.marks[mark] = name
        return self.marks[mark]

    def _concurrent(self, step: Step) -> list[str]:
        body = [AUTOCOMMIT, *indented(_running(*step.statements))]
        if step.partitions:
            found = f"op.get_bind().execute(sa.text({as_python(step.partitions)})).all()"
            body = [f"for schema, table, index in {found}:", *indented(body)]
        if self.discreet and step.obstacle:
            trial = as_block(without_layout(step.obstacle), [raising_masked(step)], printable(step.masked_error))
            raising = f'raise RuntimeError(f"{{type(error.orig).__name__}}: " + {string(step.masked_error)}) from None'
            body = ["try:", *indented(body), "except sa.exc.DBAPIError as error:", *indented([raising])]
            if not step.partitions:
                body = [f"if {AS_SQL}:", *indented(running("op.execute", trial)), *body]
        return [f"if {call('due', *map(as_python, step.when))}:", *indented(body)]


def _running(*statements: Sql) -> list[str]:
    lines = []
    for statement in statements:
        if isinstance(statement, Call):
            lines.append(statement.python)
        else:
            lines += running("op.execute", standing_alone(without_layout(str(statement))))
    return lines


def _absence(commenting: ConstraintComment) -> Sql | None:
    """The condition that `adding` tests, if that can write this comment."""
    mark = Mark.within(commenting.text)
    if mark is None or str(mark) != commenting.text:
        return None
    # It is a call only where the names and the mark need no escaping.
    if not isinstance(has_marked(commenting.table, commenting.constraint, commenting.text), Call):
        return None
    return negated(has_marked(commenting.table, commenting.constraint, mark.any_rollout))
