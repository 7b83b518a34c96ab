"""The functions that take rules from other tools, and give them back."""

from ruleroute.diagnostics import Place, refusal
from ruleroute.files import replace_file
from ruleroute.interop.exporters import exporter
from ruleroute.interop.importers import importer
from ruleroute.model.exchange import Export, Import
from ruleroute.rules.file.paths import as_rules, required_rules
from ruleroute.support.arguments import Database, Paths, Rules, StrPath, as_path, as_paths, as_url, checked


@checked
def import_rules(
    inputs: Paths = (),
    *,
    out: StrPath | None = None,
    force: bool = False,
    table: str | None = None,
    schema: str | None = None,
    target_schema: str | None = None,
    rule_table: str | None = None,
    db: Database | None = None,
    dialect: str | None = None,
    encoding: str | None = None,
    strict: bool = False,
) -> Import:
    """Translate other tools' rules, into the file `out` if one is given."""
    path = as_path(out)
    paths = as_paths(inputs)
    if force and path is None:
        raise refusal("--force replaces a file, and none is named", remedy="Give -o FILE, or leave out --force.")
    if path and path.exists() and any(given.exists() and given.samefile(path) for given in paths):
        raise refusal("this is one of the inputs", Place(str(path)), "Choose another name.")
    if path and path.exists() and not force:
        raise refusal("the file exists already", Place(str(path)), "Choose another name, or add --force to replace it.")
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
    )
    if path:
        replace_file(path, result.text.encode())
    return result


@checked
def export(rules: Rules | None = None, *, to: str, out: StrPath | None = None) -> Export:
    """Give the rules as a dbt project or an ODCS contract. The files are written only if `out` is given."""
    return exporter.export(required_rules(as_rules(rules)), to, as_path(out))
