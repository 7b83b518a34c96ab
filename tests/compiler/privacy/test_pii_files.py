"""What propagation writes into users' YAML."""

import json
import subprocess
import sys

import pytest
import yaml

import ruleroute
from peer_dbt import dbt

RULES = """\
    # Ours.
    version: 1
    pii: {models: models}
    tables:
      guest:
        columns:
          mail: {pii: true, pii_category: email, sensitivity: confidential, classification_status: approved}
      m:  # the mart
        columns:
          # Decided in the spring.
          decided:
            pii: false
            classification_status: approved
            approved_by: dpo  # by mail
          mine:
            sensitivity: internal  # too low
          flow: {from: x}
          old:
            propagation_method: copied
        # The end.
"""
MODEL = 'SELECT mail AS decided, mail AS mine, mail AS flow, md5(mail) AS "It\'s" FROM guest'


def columns_of(work, table):
    return yaml.safe_load((work.path / "ruleroute.yml").read_bytes())["tables"][table]["columns"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_writing_keeps_comments_and_decisions_and_then_nothing_is_stale(work, encoding, newline):
    path = work.write("ruleroute.yml", RULES)
    path.write_bytes(before := path.read_text().replace("\n", newline).encode(encoding))
    work.write("models/m.sql", MODEL)
    work.write("models/n.sql", "SELECT decided FROM m")
    assert (work.cli("pii", "propagate", "--check").exit_code, path.read_bytes()) == (1, before)
    result = ruleroute.pii_propagate(write=True)
    removed = [line[1:].strip() for line in result.diff.splitlines()[1:] if line.startswith("-")]
    assert removed[:2] == ["sensitivity: internal  # too low", "flow: {from: x}"]
    assert f"sensitivity: confidential  # too low{newline}" in path.read_bytes().decode(encoding)
    written = columns_of(work, "m")
    assert written["decided"] == {"pii": False, "classification_status": "approved", "approved_by": "dpo"}
    assert (written["flow"]["propagated_from"], written["old"]) == (["public.guest.mail"], {})
    assert written['"It\'s"']["pii_category"] == "pseudonymous_identifier"
    assert columns_of(work, "public.n")["decided"]["pii"] is True
    assert work.cli("pii", "propagate", "--check").exit_code == 0
    assert ruleroute.explain().rules == ()


def test_what_was_written_follows_its_source_until_it_is_approved(work):
    def edit(old, new):
        path.write_text(path.read_text().replace(old, new, 1))
        ruleroute.pii_propagate(models="m.sql", write=True)
        return {name: column.get("sensitivity") for name, column in columns_of(work, "public.m").items()}

    path = work.write("ruleroute.yml", "tables:\n  t:\n    columns:\n      a: {pii: true, sensitivity: internal}\n")
    work.write("m.sql", "SELECT a AS x, a || 'b' AS y FROM t")
    assert edit("", "") == {"x": "internal", "y": "internal"}
    edit("proposed\n        propagation_method: inferred", "approved\n        propagation_method: inferred")
    edit("propagation_method: copied", "propagation_method: copied\n        masking_policy: mine")
    assert edit("internal}", "restricted}") == {"x": "restricted", "y": "internal"}
    assert columns_of(work, "public.m")["x"]["masking_policy"] == "mine"
    assert "sensitivity-drop" in {problem.code for problem in ruleroute.pii_validate(models="m.sql").problems}


@pytest.mark.parametrize("text", [RULES, RULES.rstrip(), None, json.dumps(yaml.safe_load(RULES))])
def test_the_diff_gives_the_file_that_is_written(work, text):
    path = work.write("ruleroute.yml", text) if text else work.path / "ruleroute.yml"
    before = path.read_text().removesuffix("\n") + "\n" if text else ""
    work.write("models/m.sql", f"{MODEL} WHERE util.f()")
    (work.path / "change.diff").write_text(ruleroute.pii_propagate(models="models", write=True).diff)
    written = path.read_text()
    path.write_text(before)
    subprocess.run(["git", "apply", "-p0", "change.diff"], check=True, capture_output=True)
    assert path.read_text() == written != before


def test_a_record_is_never_lowered_without_a_warning(work, wording):
    work.write("m.sql", "SELECT a AS x FROM t")
    source = {"columns": {"a": {"pii": False}}}
    raised = {"pii": True, "sensitivity": "restricted"}
    work.tables({"t": source, "m": {"columns": {"x": raised | {"propagation_method": "copied"}}}})
    wording(ruleroute.pii_propagate(models="m.sql").warnings[0])
    work.tables({"t": source, "m": {"columns": {"x": raised}}})
    result = ruleroute.pii_propagate(models="m.sql")
    assert (result.warnings, result.diff, result.columns[0].sensitivity) == ((), "", "restricted")


def test_the_diff_is_the_same_in_every_process(work):
    work.tables({"t": {"columns": {name: {"pii": True, "pii_category": name} for name in "abcdef"}}})
    work.write("m.sql", "SELECT concat(f, e, d, c, b, a) AS x, g(a) || h(b) AS y FROM t")
    command = [sys.executable, "-m", "ruleroute", "pii", "propagate", "--models", "m.sql"]
    outputs = {
        subprocess.run(command, capture_output=True, check=True, env={"PYTHONHASHSEED": s}).stdout for s in "123"
    }
    assert len(outputs) == 1


def test_what_an_anchor_shares_is_not_changed(work):
    text = "tables:\n  t: {columns: {a: {pii: true}}}\n  m: &same {owner: bi}\n  other: *same\n"
    path = work.write("ruleroute.yml", text)
    result = work.cli("pii", "propagate", "--models", work.write("m.sql", "SELECT a FROM t"), "--write")
    assert (result.exit_code, "anchor" in result.stderr, path.read_text()) == (2, True, text)


PROPERTIES = """\
    version: 2
    sources:
      - name: crm
        config: {meta: {owner: crm}}
        tables:
          - name: guest
            columns:
              - name: mail
                config:
                  meta: {pii: true, pii_category: email, classification_status: approved}
    models:
      - name: contacts  # for sales
        columns:
          - name: address
            description: Where we write to.
"""


@pytest.mark.parametrize("models", ["shop", "shop/target/manifest.json"])
def test_dbts_meta_is_read_and_written(db, work, models):
    path = work.write("shop/models/schema.yml", PROPERTIES)
    work.write(
        "shop/models/contacts.sql", "select mail as address, md5(mail) as token from {{ source('crm', 'guest') }}"
    )
    work.write("shop/dbt_project.yml", '{"name": "shop", "profile": "shop"}')
    if models != "shop":
        dbt(db, work.path / "shop", "compile")
    assert ruleroute.pii_propagate(models=models, write=True).written == ("shop/models/schema.yml",)
    address, token = yaml.safe_load(path.read_text())["models"][0]["columns"]
    assert address["description"] == "Where we write to."
    assert address["config"]["meta"]["propagated_from"] == ["crm.guest.mail"]
    assert (token["name"], token["config"]["meta"]["classification_status"]) == ("token", "proposed")
    assert not ruleroute.pii_propagate(models=models).stale
    assert [(p.code, p.table) for p in ruleroute.pii_validate(models=models).problems] == [
        ("no-owner", "public.contacts")
    ]
    if models != "shop":
        dbt(db, work.path / "shop", "parse")
        nodes = json.loads((work.path / models).read_text())["nodes"]
        assert nodes["model.shop.contacts"]["columns"]["token"]["config"]["meta"]["pii"] is True


def test_names_stay_text_in_mermaid(work):
    work.tables({"t": {"columns": {"a": {"pii": True}}}})
    work.write("m.sql", 'SELECT a AS "x""] --> <b>", 1 AS plain FROM t')
    drawn = work.cli("pii", "propagate", "--models", "m.sql", "--format", "mermaid").stdout
    assert '    c0["x#34;#93; #45;#45;#62; #60;b#62;"]:::pii\n' in drawn
    assert ("c1 -->|copied| c0" in drawn, "plain" in drawn) == (True, False)


@pytest.mark.parametrize(
    "broken", ["SELECT {{ clean('a') }} AS email FROM t", "SELECT a AS email FROM", "SELECT email FROM u"]
)
def test_a_record_outlasts_the_loss_of_its_trail(work, broken):
    said = {"pii": True, "pii_category": "login", "sensitivity": "restricted"}
    work.tables({"t": {"columns": {"a": said}}})
    for sql in ("SELECT a AS email FROM t", broken):
        result = ruleroute.pii_propagate(models=work.write("m.sql", sql), write=True)
        assert columns_of(work, "public.m")["email"]["sensitivity"] == "restricted"
        assert (columns_of(work, "public.m")["email"]["pii"], result.warnings) == (True, ())
    assert not ruleroute.pii_propagate(models="m.sql").stale


def test_the_records_of_a_model_that_is_gone_are_pointed_out(work, wording):
    work.tables({"t": {"columns": {"a": {"pii": True}}}})
    ruleroute.pii_propagate(models=work.write("m.sql", "SELECT a FROM t"), write=True)
    (warning,) = ruleroute.pii_propagate(models=work.write("n.sql", "SELECT a FROM t")).warnings
    wording(warning)


def test_an_imported_copy_of_dbts_meta_is_whole_and_is_kept_in_step(work, wording):
    path = work.write("shop/models/schema.yml", PROPERTIES.replace("approved}", "approved, approved_by: dpo}"))
    model = work.write("shop/models/contacts.sql", "select mail as address from {{ source('crm', 'guest') }}")
    ruleroute.pii_propagate(models="shop", write=True)
    ruleroute.import_rules(path, out="ruleroute.yml")

    def both():
        (address,) = yaml.safe_load(path.read_text())["models"][0]["columns"]
        return address["config"]["meta"], columns_of(work, "public.contacts")["address"]

    assert both()[0] == both()[1] and both()[1]["inherited_approval"] == "dpo"
    model.write_text(model.read_text().replace("mail", "md5(mail)"))
    assert len(ruleroute.pii_propagate(models="shop", write=True).written) == 2
    assert both()[0] == both()[1] and both()[1]["pii_category"] == "pseudonymous_identifier"
    path.write_text(path.read_text().replace("pii: true", "pii: false", 1))
    with wording.raises(ruleroute.InputError):
        ruleroute.pii_propagate(models="shop")
