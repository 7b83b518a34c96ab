"""What `test` has found, as text for people and as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement

from rich.text import Text

from ruleroute.model.proof_results import Failure, Trial, TriedRule
from ruleroute.output.ci_formats import junit_case, junit_text
from ruleroute.output.run_format import shown_values
from ruleroute.output.terminal import counted, show, table, text

_MOST_FAILURES = 3


def _was_run(rule: TriedRule) -> bool:
    return bool(rule.examples or rule.generated)


def _lines(failure: Failure) -> list[str]:
    place = f"{failure.file}:{failure.line}: " if failure.file else ""
    row = [f"  {shown_values(failure.row, in_full=True)}"] if failure.row else []
    return [text(line).plain for line in (place + failure.message, *row)]


def _result(rule: TriedRule) -> Text:
    if rule.failures:
        return text("FAILED", "red")
    if not _was_run(rule):
        return text(f"skipped: {rule.skipped}", "dim")
    return text("ok, also as a constraint" if rule.constraint else "ok", "green")


def show_trial(trial: Trial) -> None:
    lines = []
    for tried in (tried for tried in trial.tables if tried.rules):
        rows = ([text(r.name), text(f"{r.examples:,}"), text(f"{r.generated:,}"), _result(r)] for r in tried.rules)
        lines += [
            text(tried.table, "bold"),
            *table(("rule", "examples", "generated", "result"), rows, ("examples", "generated")),
        ]
        for rule in (rule for rule in tried.rules if rule.failures):
            lines += [Text(), text(f"  {rule.name}", "bold red")]
            # Every example is the user's own, but generated rows tend to fail alike.
            others = [failure for failure in rule.failures if failure.kind != "example"]
            shown = [*(failure for failure in rule.failures if failure.kind == "example"), *others[:_MOST_FAILURES]]
            lines += (Text(f"    {line}") for failure in shown for line in _lines(failure))
            if len(shown) < len(rule.failures):
                lines.append(text(f"    ... and {len(rule.failures) - len(shown):,} more", "dim"))
        lines.append(Text())
    rules = [rule for tried in trial.tables for rule in tried.rules]
    failed = sum(bool(rule.failures) for rule in rules)
    passed = sum(_was_run(rule) and not rule.failures for rule in rules)
    counts = {"passed": passed, "failed": failed, "skipped": len(rules) - passed - failed}
    listed = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "nothing to run"
    show(*lines, text(f"{counted(len(rules), 'rule')}: {listed}."))


def trial_as_junit(trial: Trial) -> str:
    """A suite for each table, and a case for each rule."""
    root = Element("testsuites", name="ruleroute test")
    for tried in trial.tables:
        suite = SubElement(root, "testsuite", name=text(tried.table).plain)
        for rule in tried.rules:
            case = junit_case(suite, rule.name, rule.file, rule.line)
            if rule.failures:
                element = SubElement(case, "failure", message=text(rule.failures[0].message).plain)
                element.text = "\n".join(line for failure in rule.failures for line in _lines(failure))
            elif not _was_run(rule):
                SubElement(case, "skipped", message=text(rule.skipped or "").plain)
    return junit_text(root)
