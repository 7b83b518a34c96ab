import click
import pytest

from ruleroute.output.terminal import show, table, text

HEADERS = ("rule", "rows", "why")


@pytest.fixture
def shown(capsys, monkeypatch):
    def lines(rows, *, columns, terminal):
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("FORCE_COLOR", "1")
        if not terminal:
            monkeypatch.delenv("FORCE_COLOR")
        show(*table(HEADERS, ([text(cell) for cell in row] for row in rows), right=("rows",)))
        return click.unstyle(capsys.readouterr().out).splitlines()

    return lines


@pytest.mark.parametrize("terminal", [True, False])
def test_cells_are_text_and_line_up_by_their_width_on_screen(shown, terminal):
    rows = [("[bold]a[/]", "1", ":smile: \x1b[2J"), ("名前", "1,000", ""), (" b", "", "x  y")]
    assert shown(rows, columns=80, terminal=terminal) == [
        "  rule         rows  why",
        "  [bold]a[/]      1  :smile: \\x1b[2J",
        "  名前        1,000",
        "   b                 x  y",
    ]


def test_in_a_pipe_nothing_is_wrapped_or_cut(shown):
    name = "n" * 500
    reason = " ".join(["word"] * 5000)
    assert shown([(name, "1", reason)], columns=20, terminal=False)[1:] == [f"  {name}     1  {reason}"]


@pytest.mark.parametrize("columns", [40, 60, 77, 78, 79, 120])
def test_on_a_terminal_only_the_last_column_wraps_and_loses_nothing(shown, columns):
    name = "a rule with a name of 28 ch."
    reason = "word " * 30 + "x" * 200
    _, first, *rest = shown([(name, "1", reason)], columns=columns, terminal=True)
    assert first.startswith(f"  {name}     1")
    assert max(map(len, [first, *rest])) <= columns
    assert "".join([first, *rest]).replace(" ", "") == f"{name}1{reason}".replace(" ", "")
