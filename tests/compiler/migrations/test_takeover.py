"""An application with models, a naming convention and two databases hands its constraints over to its rules."""

import re
from pathlib import Path

import pytest

import ruleroute
from migrations import AlembicProject, state

MODELS = """
from datetime import date
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

class Base(DeclarativeBase):
    metadata = sa.MetaData(naming_convention={
        "pk": "%(table_name)s_pk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ck": "%(table_name)s_%(constraint_name)s_ck",
        "fk": "%(table_name)s_%(column_0_name)s_%(referred_table_name)s_fk",
        "ix": "%(column_0_label)s_ix",
    })

class Customer(Base):
    __tablename__ = "customer"
    __table_args__ = (sa.CheckConstraint("age >= 16", name="age"), sa.CheckConstraint("name <> ''", name="named"))
    id: Mapped[int] = mapped_column(primary_key=True)
    mail: Mapped[str] = mapped_column(unique=True, comment="Where we write to.")
    name: Mapped[str]
    age: Mapped[int | None]

class Sale(Base):
    __tablename__ = "sale"
    __table_args__ = (sa.CheckConstraint("amount > 0", name="paid"), {"postgresql_partition_by": "RANGE (day)"})
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    day: Mapped[date] = mapped_column(primary_key=True)
    customer_id: Mapped[int] = mapped_column(sa.ForeignKey("customer.id"))
    seller_id: Mapped[int | None]
    receipt: Mapped[int | None]
    amount: Mapped[int]

target_metadata = Base.metadata
"""
# As projects with partitions do.
ONLY_MODELS = (
    "include_name=lambda name, kind, parents: kind != 'table' or name in target_metadata.tables, include_schemas"
)
ROWS = """
COMMENT ON CONSTRAINT customer_age_ck ON customer IS 'From the terms of use.';
INSERT INTO customer VALUES (1, 'a@example.com', 'a', 30); INSERT INTO sale VALUES (1, '2025-03-01', 1, 1, 7, 5)"""
PARTITIONS = (
    "CREATE TABLE sale_2025 PARTITION OF sale FOR VALUES FROM ('2025-01-01') TO ('2026-01-01')",
    """CREATE TABLE sale_old PARTITION OF sale FOR VALUES FROM (MINVALUE) TO ('2026-01-01') PARTITION BY HASH (id);
    CREATE TABLE "Sale 0" PARTITION OF sale_old FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE sale_1 PARTITION OF sale_old FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE sale_new PARTITION OF sale DEFAULT""",
)


def edit_rules(old, new):
    text = Path("ruleroute.yml").read_text()
    assert old in text
    Path("ruleroute.yml").write_text(text.replace(old, new))


def created(db, alembic, partitions):
    alembic.connect_to(db)
    alembic.run("upgrade", "start")
    db.run(f"{partitions}; {ROWS}")
    return db.dump()


@pytest.fixture
def alembic(db, work):
    project = AlembicProject(db)
    project.use_models(MODELS)
    project.edit("migrations/env.py", "include_schemas", ONLY_MODELS)
    work.tables({})
    project.run("revision", "start", autogenerate=True, rev_id="start")
    return project


@pytest.mark.slow
@pytest.mark.any_version
def test_the_story(db, second_db, work, alembic, wording):
    first_dumps = [created(*pair) for pair in ((second_db, alembic, PARTITIONS[1]), (db, alembic, PARTITIONS[0]))]

    def migrate(rule):
        first_step = re.search(rf"""rule {rule}: (.*?)['"][,)]""", alembic.drift())
        assert first_step
        wording(first_step[1])
        text = alembic.autogenerate()
        assert alembic.drift() is None
        assert not ruleroute.plan(db=db.url).drift
        assert len(imports := re.findall(r"(?m)^(?:from|import) .*", text)) == len(set(imports))
        assert "sale_2025" not in text
        return text

    derived = work.cli("derive", "--db", db.url, "-o", "ruleroute.yml", "--force")
    assert "ruleroute revision --adopt" in derived.stdout
    assert ("alembic_version" in Path("ruleroute.yml").read_text(), alembic.drift()) == (False, None)

    files = db.column("SELECT relfilenode FROM pg_class ORDER BY oid")
    adopting = work.cli("revision", "--adopt", "-m", "Adopt", "--db", db.url)
    wording(adopting.stdout, about=r"\b14\b")
    alembic.run("upgrade", "head")
    assert (alembic.drift(), db.column("SELECT relfilenode FROM pg_class ORDER BY oid")) == (None, files)

    edit_rules("age >= 16", "age >= 18")
    assert "op.create_check_constraint(" in migrate("customer_age_ck")
    assert ("customer", "customer_age_ck", "CHECK ((age >= 18))", "From the terms of use. (ours)") in state(db)

    ruleroute.demote(rule="sale_paid_ck", db=db.url)
    migrate("sale_paid_ck")
    assert not db.refuses("UPDATE sale SET amount = 0")

    edit_rules("      - check: name <> ''\n        constraint: customer_named_ck\n", "")
    migrate("customer_named_ck")
    assert not db.refuses("UPDATE customer SET name = ''")

    alembic.use_models(MODELS.replace("name: Mapped[str]", "name: Mapped[str | None]\n    phone: Mapped[str | None]"))
    wording(alembic.drift())
    ruleroute.demote(rule="name_not_null", db=db.url)
    migrate("name_not_null")
    assert not db.refuses("UPDATE customer SET name = NULL, phone = '1'")

    new = [
        "unique: [receipt, day, id]",
        "foreign_key: seller_id\n        references: customer",
        "{name: small, check: id < 99}",
    ]
    edit_rules("  public.sale:\n    rules:\n", "  public.sale:\n    rules:\n" + "".join(f"      - {r}\n" for r in new))
    migrate("receipt_day_id_unique")
    assert {"sale_receipt_day_id_uq", "sale_seller_id_customer_fk", "sale_small_ck"} <= db.constraints("sale").keys()

    alembic.connect_to(second_db)
    alembic.run("upgrade", "head")
    assert alembic.drift() is None
    assert [row for row in state(second_db) if row[0] in ("customer", "sale")] == [
        row for row in state(db) if row[0] in ("customer", "sale")
    ]
    for bad in ("(99, '2025-03-01', 1, 1, 7, 5)", "(2, '2027-03-01', 1, 9, 8, 5)"):
        assert second_db.refuses(f"INSERT INTO sale VALUES {bad}")

    for database, dump in zip((second_db, db), first_dumps, strict=True):
        alembic.connect_to(database)
        alembic.run("downgrade", "start")
        assert database.dump() == dump
