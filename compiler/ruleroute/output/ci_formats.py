"""A run as JUnit XML, and as GitHub's annotations."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ruleroute.model.results import RuleResult, Run, TableResult
from ruleroute.output.run_format import example_line
from ruleroute.output.terminal import counted, text

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def _is_error(rule: RuleResult) -> bool:
    return bool(rule.findings) and rule.severity == "E" and not rule.tolerated


def _lines(rule: RuleResult) -> list[str]:
    """With control characters spelled out, which XML cannot hold and a log would obey."""
    note = ", tolerated" if rule.tolerated else ""
    summary = f"{counted(rule.findings, 'finding')} ({rule.severity}{note}): {rule.message}"
    return [text(line).plain for line in (summary, *map(example_line, rule.examples)) if line]


def _held(table: TableResult) -> str | None:
    return text(f"Held: {table.blocked_because}").plain if table.holds else None


def to_junit(run: Run) -> str:
    """A suite for each table, and a case for each rule. Only what rejects or holds is a failure."""
    root = Element("testsuites", name=f"ruleroute {run.command}")
    for table in run.tables:
        name = text(table.table).plain
        suite = SubElement(root, "testsuite", name=name)
        for rule in table.rules:
            case = junit_case(suite, rule.name, rule.file, rule.line)
            if rule.status == "undecided":
                SubElement(case, "skipped", message=rule.detail or "")
            elif _is_error(rule):
                SubElement(case, "failure", message=_lines(rule)[0]).text = "\n".join(_lines(rule))
            elif rule.findings:
                SubElement(case, "system-out").text = "\n".join(_lines(rule))
        if held := _held(table):
            SubElement(SubElement(suite, "testcase", classname=name, name="(gate)"), "failure", message=held)
    for broken in run.broken:
        suite = SubElement(root, "testsuite", name=text(broken.table).plain)
        SubElement(junit_case(suite, "(run)", None, None), "error", message=text(broken.error).plain)
    return junit_text(root)


def junit_case(suite: Element, rule: str, file: str | None, line: int | None) -> Element:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=text(rule).plain)
    if file:
        case.attrib |= {"file": text(file).plain, "line": str(line)}
    return case


def junit_text(root: Element) -> str:
    """With the counts of each suite."""
    for element in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in counts.items()}
    indent(root)
    return str(tostring(root, "us-ascii", xml_declaration=True), "ascii")


def to_github(run: Run) -> str:
    lines = []
    for table in run.tables:
        for rule in table.rules:
            place = {"file": rule.file, "line": str(rule.line)} if rule.file else {}
            title = f"{table.table}: {rule.name}"
            if rule.findings:
                lines.append(github_command(_level(rule), "\n".join(_lines(rule)), **place, title=title))
            elif rule.status == "undecided":
                lines.append(github_command("notice", rule.detail or "", **place, title=title))
        if held := _held(table):
            lines.append(github_command("error", held, title=table.table))
    lines += (github_command("error", text(broken.error).plain, title=broken.table) for broken in run.broken)
    summary = counted(sum(rule.findings for table in run.tables for rule in table.rules), "finding")
    if run.run_id:
        summary += f" in run {run.run_id}"
    return "\n".join([*lines, f"{summary}."])


def _level(rule: RuleResult) -> str:
    if _is_error(rule):
        return "error"
    return "notice" if rule.severity == "I" else "warning"


def github_command(level: str, message: str, **properties: str) -> str:
    listed = ",".join(f"{name}={text(value).plain.translate(_IN_PROPERTY)}" for name, value in properties.items())
    return f"::{level} {listed}::{message.translate(_IN_MESSAGE)}"
