"""Files are written whole, and an export of rejected rows loads back as it was."""

import os
import stat

import pytest

import ruleroute
from ruleroute.files import writing_whole


@pytest.mark.parametrize(
    ("pipe", "command"),
    [
        ("pipe", "derive --ddl s.sql -o pipe --force"),
        ("pipe", "derive --ddl s.sql -o pipe --merge"),
        ("pipe", "import rules.csv -o pipe --force"),
        ("pipe", "export --to odcs -o pipe"),
        ("out/rollback.sql", "compile --out out"),
        ("pipe", "audit --ddl s.sql --baseline pipe --update-baseline"),
        ("pipe", "audit --ddl s.sql --write pipe"),
        ("pipe", "check --db DB --junit pipe"),
        ("pipe", "report --db DB -o pipe"),
        ("pipe.csv", "findings --db DB -o pipe.csv"),
    ],
)
def test_a_pipe_is_not_replaced(request, work, wording, pipe, command):
    work.write("s.sql", "CREATE TABLE t (id int PRIMARY KEY, v int)")
    work.write("rules.csv", "check_type,table_name,check_column\nnot_null,t,v\n")
    work.rules({"check": "v > 0"})
    if "DB" in command:
        db = request.getfixturevalue("db")
        db.run("CREATE TABLE t (v int)")
        ruleroute.check(db=db.url)
    (work.path / pipe).parent.mkdir(exist_ok=True)
    os.mkfifo(pipe)
    done = work.cli(*(db.url if word == "DB" else word for word in command.split()))
    assert done.exit_code == 2, done.stderr
    wording(done.stderr)
    assert (work.path / pipe).is_fifo()


def test_a_file_is_replaced_whole_or_not_at_all(work):
    work.write("real", "old")
    real = work.path / "real"
    link = work.path / "link"
    real.chmod(0o600)
    link.symlink_to(real)

    def write(fails):
        with writing_whole(link) as stream:
            stream.write(b"new")
            if fails:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(fails=True)
    assert (real.read_text(), sorted(work.path.iterdir())) == ("old", [link, real])
    write(fails=False)
    assert (real.read_text(), link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == ("new", True, 0o600)


VALUES = ["+49123", "'+49123", "''=1", "'tis", "", None, " ", "\t-", 'a,"b"\n2,c', "***", "\\N", "NULL"]


@pytest.fixture
def rejected(db, work):
    db.run('CREATE TABLE t (id int PRIMARY KEY, "-v" text); CREATE TABLE s (LIKE t)')
    for number, value in enumerate(VALUES):
        literal = "NULL" if value is None else f"$v${value}$v$"
        db.run(f"INSERT INTO s VALUES ({-number}, {literal})")

    def reject(**settings):
        work.rules({"check": "id > 0"}, source="s", **settings)
        ruleroute.load(db=db.url)
        work.rules({"check": "id < 1"}, **settings)

    return reject


def test_an_export_loads_back_with_its_true_values(db, rejected):
    rejected()
    ruleroute.findings(db=db.url, rows=True, out="back.csv")
    assert ruleroute.load(db=db.url, file="back.csv").warnings == ()
    assert db.column('SELECT "-v" FROM t ORDER BY id DESC') == VALUES


def test_a_masked_export_is_refused(db, rejected, wording):
    rejected(columns={'"-v"': {"pii": True}})
    ruleroute.findings(db=db.url, rows=True, out="masked.csv")
    ruleroute.findings(db=db.url, rows=True, out="true.csv", unmasked=True)
    with wording.raises(ruleroute.InputError, at="masked.csv:2:1"):
        ruleroute.load(db=db.url, file="masked.csv")
    ruleroute.load(db=db.url, file="true.csv")
    assert db.column('SELECT "-v" FROM t ORDER BY id DESC') == VALUES


def test_an_exported_row_still_lacks_the_keys_that_it_lacked(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text, b text); INSERT INTO t VALUES (1, 'a', 'b'), (2, 'a', 'b')")
    work.rules({"check": "id > 2"}, load="upsert")
    ruleroute.load(db=db.url, file=work.write("a.jsonl", '{"id": 1, "a": "new"}\n{"id": 2, "b": null}'))
    ruleroute.findings(db=db.url, rows=True, out="back.csv")
    work.rules(load="upsert")
    ruleroute.load(db=db.url, file="back.csv")
    assert db.rows("TABLE t ORDER BY 1") == [(1, "new", "b"), (2, "a", None)]


def test_an_exported_malformed_record_is_no_row_of_nulls(db, work):
    db.run("CREATE TABLE t (a text, b text)")
    ruleroute.load(db=db.url, tables="t", file=work.write("a.csv", "a,b,\nx,y,,z\n"))
    ruleroute.findings(db=db.url, rows=True, out="back.csv")
    assert ruleroute.load(db=db.url, tables="t", file="back.csv").tables[0].rows.rejected == 1
    assert db.rows("TABLE t") == []


def test_an_export_that_does_not_say_what_is_masked_is_refused_for_any_mask(db, work, wording):
    db.run("CREATE TABLE t (id int, phone text)")
    work.write("old.csv", '"id","phone","ruleroute_row"\n"1","***","1"\n')
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url, tables="t", file="old.csv")
