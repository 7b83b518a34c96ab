"""An import from start to end: what each input is, and what came of its tests."""

import re
from collections.abc import Sequence
from pathlib import Path

from ruleroute.diagnostics import Diagnostic, Diagnostics, InputError, Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import WritesHooks
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile, expand, read_text
from ruleroute.interop.importers import gate, odcs, rule_file, rule_table
from ruleroute.interop.importers.dbt import manifest, project, properties
from ruleroute.interop.importers.draft import Draft, Test
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.merge import record
from ruleroute.interop.importers.merge.merging import merge
from ruleroute.interop.importers.merge.offer import Offer
from ruleroute.interop.importers.soda import checks, contracts
from ruleroute.interop.importers.tables import imported_tables
from ruleroute.model.exchange import Import, ImportChange, ImportedFile, Untranslated
from ruleroute.model.expression import SqlError
from ruleroute.model.routes import Route, RoutedTable
from ruleroute.model.schema import Schema
from ruleroute.project import chosen_engine
from ruleroute.routing.hooked import route_for_hook
from ruleroute.routing.router import route_rules
from ruleroute.rules.file.document import read_document
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.reader import read_files

MAX_BYTES = 512 << 20

_KNOWN = "It reads dbt properties and manifests, ODCS v3, SodaCL, Soda contracts, quality-gate JSON, and rule tables."
_MODELS = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_IDLE = {
    "--table": "the input names its tables",
    "--schema": "the input names the schema of each table, as a manifest always does",
    "--target-schema": "no table is staging",
    "--encoding": "no file is read",
}
# What dbt leaves in a project's folder, besides the user's own files.
GENERATED = {"target", "dbt_packages", "dbt_modules"}


def import_rules(
    inputs: Sequence[str],
    *,
    db: str | None,
    live_table: str | None,
    dialect: str | None,
    table: str | None,
    schema: str | None,
    target_schema: str | None,
    encoding: str | None,
    strict: bool,
    out: Path | None,
    existing: TextFile | None,
    overrides: Overrides,
) -> Import:
    """`out` is where the rules are to be, and `existing` what is there already, if they are to be merged into it."""
    if not (inputs or live_table):
        raise refusal(
            "there is nothing to import", remedy="Name files or folders, package.module:Base, or --rule-table."
        )
    if db is not None and not live_table:
        raise refusal(
            "--db has no effect here: only a rule table is read from it", remedy="Add --rule-table, or leave it out."
        )
    engine = chosen_engine(db, dialect) or registry.named(registry.DEFAULT)
    draft = Draft(engine, _schema(schema, engine), table, Diagnostics())
    formats = _read(draft, inputs, encoding, out)
    if live_table:
        formats[rule_table.read_live(draft, db, live_table)] = "rule-table"
    imported = imported_tables(draft, _schema(target_schema, engine))
    text = rule_file.document(draft, imported)
    given = {"--table": table, "--schema": schema, "--target-schema": target_schema, "--encoding": encoding}
    for option, value in given.items():
        if value is not None and option not in draft.used:
            raise refusal(f"{option} has no effect here: {_IDLE[option]}", remedy="Leave it out.")
    listed = sorted((t for t in draft.tests if t.reason), key=lambda t: (t.place.file, t.place.line))
    if strict and listed:
        remedy = "Rewrite or remove it, or leave out --strict."
        raise InputError(*(Diagnostic(f"{t.label} is not translated: {t.reason}", t.place, remedy) for t in listed))
    for test in draft.tests:
        if not test.rules:
            continue
        for note in test.notes:
            draft.found.warn(f"{test.label}: {note}", Place(test.place.file, test.place.line, test.place.column))
    problems = Diagnostics()
    rule_set = read_files([TextFile("the imported rules", text)], engine, problems).sketch
    tables = route_rules(rule_set, Schema(), engine, engine, problems)
    problems.raise_errors()
    hooked = route_for_hook(rule_set, Schema(), engine, engine) if isinstance(engine, WritesHooks) else []
    offer = Offer.of(draft, imported, text, [*inputs, *formats], out.parent if out else Path())
    changes: list[ImportChange] = []
    if existing:
        merged, changes = merge(existing, offer, engine, overrides, draft.found)
        text = merged.text
    elif record.as_data(offer.record):
        text = rule_file.document(draft, imported, [record.COMMENT, *record.as_lines(offer.record)])
    counts: dict[str, list[bool]] = {name: [] for name in formats}
    for test in draft.tests:
        counts.get(test.place.file, []).append(not test.reason)
    return Import(
        text=text,
        files=tuple(
            ImportedFile(file=name, format=formats[name], tests=len(done), translated=sum(done))
            for name, done in counts.items()
        ),
        tests=len(draft.tests),
        translated=len(draft.tests) - len(listed),
        rules=sum(len(t.rules) + len(t.batch_rules) for t in tables),
        constraints=_constraints(tables),
        hooked=_constraints(hooked),
        untranslated=tuple(map(_untranslated, listed)),
        changes=tuple(changes),
        behind=False,
        warnings=tuple(map(str, draft.found.warnings)),
    )


def _constraints(tables: Sequence[RoutedTable]) -> int:
    return sum(rule.route is not Route.PIPELINE for table in tables for rule in table.rules)


def _untranslated(test: Test) -> Untranslated:
    table = str(test.table) if test.table else None
    return Untranslated(
        file=test.place.file, line=test.place.line or None, table=table, test=test.label, reason=test.reason or ""
    )


def _schema(written: str | None, engine: Dialect) -> str | None:
    try:
        (name,) = engine.language.parse_name(written) if written is not None else (None,)
    except (SqlError, ValueError):
        raise refusal(f"{written!r} is not a schema's name", remedy="Write it as in SQL, such as core.") from None
    return name


def _read(draft: Draft, inputs: Sequence[str], encoding: str | None, out: Path | None) -> dict[str, str]:
    """Gives each input's format. dbt's and SodaCL's files come last, and together, since they refer to one another."""
    formats: dict[str, str] = {}
    waiting = {"dbt": list[Item](), "sodacl": list[Item]()}
    for given in dict.fromkeys(inputs):
        root = Path(given)
        before = len(formats)
        if _MODELS.fullmatch(given) and not root.exists():
            from ruleroute.interop.importers.sqlalchemy_models import read_models

            read_models(draft, given)
            formats[given] = "sqlalchemy"
            continue
        for path in expand(root, (".yml", ".yaml", ".json")):
            is_output = out is not None and path.resolve() == out.resolve()
            if is_output or str(path) in formats or GENERATED.intersection(path.relative_to(root).parts):
                continue
            if kind := _read_file(draft, path, encoding, waiting):
                formats[str(path)] = kind
            elif not root.is_dir():
                raise refusal("this is in no format that ruleroute imports", Place(given), _KNOWN)
            elif path.name not in ("dbt_project.yml", "profiles.yml", "packages.yml", "package-lock.yml"):
                draft.found.warn("this is in no format that ruleroute imports, and is left out", Place(str(path)))
        if root.is_dir():
            formats |= dict.fromkeys(project.list_singular(draft, root), "dbt")
        if root.is_dir() and len(formats) == before:
            raise refusal("nothing in this folder is in a format that ruleroute imports", Place(given), _KNOWN)
    checks.read(draft, waiting["sodacl"])
    properties.read(draft, waiting["dbt"])
    return formats


def _read_file(draft: Draft, path: Path, encoding: str | None, waiting: dict[str, list[Item]]) -> str | None:
    draft.used.add("--encoding")
    if {".csv", ".tsv", ".txt"} & {suffix.lower() for suffix in path.suffixes}:
        rule_table.read_file(draft, path, encoding)
        return "rule-table"
    file = read_text(path, MAX_BYTES, lambda _: encoding)
    problems = Diagnostics()
    if file.text.lstrip().startswith("{") and '"dbt_schema_version"' in file.text:
        manifest.read(draft, file)
        return "dbt-manifest"
    value = read_document(file, problems)
    problems.raise_errors()
    root = Item(value, value.place if value else Place(file.name))
    if not root.is_mapping:
        return None
    if "apiVersion" in root or "kind" in root:
        return odcs.read(draft, root)
    if any(root[key].is_list for key in properties.SECTIONS):
        waiting["dbt"].append(root)
        return "dbt"
    if "dataset" in root:
        return contracts.read(draft, root)
    if any(re.match(r"checks$|(checks|configurations) for |for each |filter .*\[", key) for key in root.entries):
        waiting["sodacl"].append(root)
        return "sodacl"
    return gate.read(draft, root) if root["rules"].is_list else None
