"""The third-party schemas that RULEROUTE_CORPUS holds."""

import re

import pytest

POSTGRES = {
    "adventureworks": "adventureworks.sql",
    "chinook": "chinook.sql",
    "hexpm": "hexpm-structure.sql",
    "netbox": "netbox-demo-v4.2.sql",
    "pagila": "pagila-schema.sql",
    "panoptes": "panoptes-structure.sql",
    "sakila": "sakila-schema.sql",
}
SQLSERVER = {
    "adventureworks": "adventureworks.sql",
    "northwind-utf16": "northwind-utf16.sql",
    "chinook": "chinook.sql",
    "wwi-ssdt": "wwi-ssdt",
}


def load(db, work, corpus, name):
    if name == "pagila" and (
        db.version < 18 or not db.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'")
    ):
        pytest.skip("Pagila needs PostgreSQL 18 with pgvector")
    text = (corpus / "postgres" / POSTGRES[name]).read_text(encoding="utf-8-sig")
    for extension in re.findall(r'CREATE EXTENSION (?:IF NOT EXISTS )?"?([\w-]+)', text):
        if not db.rows(f"SELECT FROM pg_available_extensions WHERE name = '{extension}'"):
            pytest.skip(f"this PostgreSQL lacks the extension {extension}")
    # Chinook would make a database of its own, and AdventureWorks has reviews of products that it does not load.
    text = text.rpartition("\\c chinook;")[2]
    text = re.sub(
        r"(?=ALTER TABLE Production.ProductReview ADD)", "DELETE FROM production.productreview;\n", text, flags=re.I
    )
    (work.path / "load.sql").write_text(re.sub(r"(?m)^\\copy.*", "", text), encoding="utf-8")
    db.psql("-f", work.path / "load.sql")
