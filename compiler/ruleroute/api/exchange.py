"""The functions that take rules from other tools, and give them back."""

from dataclasses import replace

from ruleroute.diagnostics import Place, refusal
from ruleroute.files import read_text, refuse_special, replace_file
from ruleroute.interop.exporters import exporter
from ruleroute.interop.importers import importer
from ruleroute.model.exchange import Export, Import
from ruleroute.rules.file.document import MAX_BYTES
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.paths import as_rules, edited_file, required_rules
from ruleroute.support.arguments import (
    Database,
    Paths,
    Rules,
    SchemaMap,
    StrPath,
    Vars,
    as_path,
    as_paths,
    as_url,
    checked,
)


@checked
def import_rules(
    inputs: Paths = (),
    *,
    out: StrPath | None = None,
    force: bool = False,
    merge: bool = False,
    check: bool = False,
    table: str | None = None,
    schema: str | None = None,
    target_schema: str | None = None,
    rule_table: str | None = None,
    db: Database | None = None,
    dialect: str | None = None,
    encoding: str | None = None,
    strict: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Import:
    """Translate other tools' rules, into the file `out` if one is given.

    `merge` brings that file, or else the usual one, up to date. `check` only tells whether it is.
    """
    if force + merge + check > 1:
        remedy = "--force replaces the file, --merge updates it, and --check writes nothing."
        raise refusal("give only one of --force, --merge and --check", remedy=remedy)
    path = as_path(out)
    if path is None and (merge or check):
        path = edited_file(None)
    paths = as_paths(inputs)
    if force and path is None:
        raise refusal("--force replaces a file, and none is named", remedy="Give -o FILE, or leave out --force.")
    if path and path.exists() and any(given.exists() and given.samefile(path) for given in paths):
        raise refusal("this is one of the inputs", Place(str(path)), "Choose another name.")
    existing = None
    if path:
        refuse_special(path)
        if path.exists() and (merge or check):
            existing = read_text(path, MAX_BYTES)
        elif check:
            raise refusal("no such rule file", Place(str(path)), "Name it with -o, or write it with --merge.")
        elif path.exists() and not force:
            remedy = "Add --merge to bring it up to date, or --force to replace it."
            raise refusal("the file exists already", Place(str(path)), remedy)
    overrides = Overrides.of(vars, schema_map)
    overrides.refuse_to_write("an import")
    if overrides and not existing:
        raise refusal("--var is for the rule file that --merge or --check reads", remedy="Leave it out.")
    result = importer.import_rules(
        [str(given) for given in paths],
        db=as_url(db),
        live_table=rule_table,
        dialect=dialect,
        table=table,
        schema=schema,
        target_schema=target_schema,
        encoding=encoding,
        strict=strict,
        out=path,
        existing=existing,
        overrides=overrides,
    )
    if check:
        return replace(result, behind=bool(result.changes))
    if path and not existing:
        replace_file(path, result.text.encode())
    elif path and existing and existing.text != result.text:
        replace_file(path, replace(existing, text=result.text).saved())
    return result


@checked
def export(
    rules: Rules | None = None,
    *,
    to: str,
    out: StrPath | None = None,
    db: Database | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Export:
    """Give the rules as a dbt project, a post-hook for dbt or an ODCS contract. Files are written only to `out`."""
    return exporter.export(required_rules(as_rules(rules, vars, schema_map)), to, as_path(out), as_url(db))
