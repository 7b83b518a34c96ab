"""What is learnt from a project's env.py and its models, through Alembic's and SQLAlchemy's public API."""

import logging
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.operations import ops
from sqlalchemy.dialects import mssql

import ruleroute
from migrations import AlembicProject, write_rules
from ruleroute.migrations.alembic.models import declared_tables
from ruleroute.migrations.alembic.nullability import declared_nullable
from ruleroute.migrations.alembic.operations import added_key
from ruleroute.model.names import TableName
from ruleroute_sqlserver.dialect import SqlServer

CONVENTION = "import sqlalchemy\ntarget_metadata = sqlalchemy.MetaData(naming_convention={'ck': 'c_%(table_name)s'})"


def revise(work):
    work.rules({"check": "a > 0"})
    return ruleroute.revision(message="m", from_rules=write_rules(work, [], "older.yml"))


@pytest.mark.parametrize("url", ["postgresql://", "driver://"])
def test_the_convention_is_found_in_silence_whatever_the_url(work, capsys, caplog, url):
    caplog.set_level(logging.INFO, "alembic.runtime.migration")
    AlembicProject(SimpleNamespace(url=url)).edit("migrations/env.py", "target_metadata = None", CONVENTION)
    written = revise(work)
    assert 'op.f("c_t")' in Path(written.revisions[0].path).read_text()
    assert (written.warnings, caplog.text, *capsys.readouterr()) == ((), "", "", "")


def test_an_env_py_that_fails_before_it_configures_is_a_warning(work):
    AlembicProject.for_sql_server().edit("migrations/env.py", "target_metadata = None", "1 / 0")
    (warning,) = revise(work).warnings
    assert "ZeroDivisionError" in warning


def test_an_env_py_that_always_connects_changes_nothing(db, work):
    db.run("CREATE TABLE t (a int)")
    AlembicProject(db).edit("migrations/env.py", "if context.is_offline_mode():", "if False:")
    before = db.dump()
    revise(work)
    assert revise(work).revisions == ()
    assert db.dump() == before


@pytest.mark.filterwarnings("error")
def test_only_a_stated_nullable_counts_and_the_model_stays_as_it_is():
    table = sa.Table(
        "t",
        sa.MetaData(),
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("silent", sa.Enum("a", name="kind"), index=True),
        sa.Column("stated", sa.ForeignKey("elsewhere.id"), nullable=True, key="other"),
        sa.Column("required", sa.Integer, nullable=False),
    )
    assert [column.name for column in declared_nullable([table])] == ["stated"]
    assert [column.nullable for column in table.columns] == [False, True, True, False]
    assert [column.name for column in table.primary_key] == ["id"]


def test_a_new_key_without_a_name_is_told_from_the_models_others_by_its_columns():
    """SQL Server makes up the names, so the model's keys have none."""
    table = sa.Table("t", sa.MetaData(), *(sa.Column(name, sa.Integer, unique=True) for name in "ab"))
    model = declared_tables([table], mssql.dialect(), SqlServer(), "dbo")[TableName("dbo", "t")]
    for column in "ab":
        assert added_key(ops.CreateUniqueConstraintOp(None, "t", [column]), model).condition.columns == (column,)
