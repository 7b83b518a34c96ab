"""The problems of `lint`, as text for people and as GitHub's annotations."""

from rich.text import Text

from ruleroute.model.proof_results import Lint, Problem, Undecided
from ruleroute.output.ci_formats import github_command
from ruleroute.output.terminal import counted, show, text

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_UNDECIDED = 20


def _place(item: Problem | Undecided) -> str:
    return f"{item.file}:{item.line}: " if item.file and item.line else ""


def show_lint(lint: Lint) -> None:
    lines = []
    for problem in lint.problems:
        level = (problem.level, f"bold {_COLOURS[problem.level]}")
        said = text(f": {problem.table}: {problem.message}")
        lines.append(Text.assemble(text(_place(problem)), level, said, (f" [{problem.code}]", "dim")))
        lines.append(text(f"  {problem.remedy}"))
    for one in lint.undecided[:_MOST_UNDECIDED]:
        lines.append(text(f"{_place(one)}undecided: {one.table}: {one.rule}: {one.reason}", "dim"))
    if len(lint.undecided) > _MOST_UNDECIDED:
        lines.append(text(f"... and {len(lint.undecided) - _MOST_UNDECIDED:,} more; --format json lists all.", "dim"))
    show(*lines, *([Text()] if lines else []), text(_summary(lint)))


def _summary(lint: Lint) -> str:
    counts = {level: sum(problem.level == level for problem in lint.problems) for level in _COLOURS}
    parts = [counted(count, level) for level, count in counts.items() if count] or ["no problems"]
    parts += (
        f"{len(items):,} {word}" for word, items in (("ignored", lint.ignored), ("undecided", lint.undecided)) if items
    )
    return f"{counted(lint.rules, 'rule')} in {counted(lint.tables, 'table')}: {', '.join(parts)}."


def lint_as_github(lint: Lint) -> str:
    def place(item: Problem | Undecided) -> dict[str, str]:
        return {"file": item.file, "line": str(item.line or 1)} if item.file else {}

    lines = []
    for problem in lint.problems:
        said = "\n".join(text(line).plain for line in (problem.message, problem.remedy))
        lines.append(github_command(problem.level, said, **place(problem), title=f"{problem.table}: {problem.code}"))
    for one in lint.undecided:
        said = text(f"{one.rule}: {one.reason}").plain
        lines.append(github_command("notice", said, **place(one), title=f"{one.table}: undecided"))
    return "\n".join([*lines, _summary(lint)])
