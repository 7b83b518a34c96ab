"""The functions that prove and test rules. They write nothing."""

from collections.abc import Callable

from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.model.proof_results import Diff, Lint, Trial
from ruleroute.project import open_project
from ruleroute.proofs import diff as comparing
from ruleroute.proofs import lint as linting
from ruleroute.proofs.rule_tests import run_tests
from ruleroute.rules.derive.choice import Choice
from ruleroute.rules.file.paths import as_rules, optional_rules, required_rules
from ruleroute.support.arguments import (
    Database,
    Paths,
    Rules,
    SchemaMap,
    StrPath,
    Texts,
    Vars,
    as_paths,
    as_text,
    as_texts,
    as_url,
    checked,
)


@checked
def lint(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    schemas: Texts | None = None,
    tables: Texts | None = None,
    exclude: Texts = (),
    progress: Callable[[str], None] = lambda line: None,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Lint:
    """Find the rules, constraints and defaults that contradict each other, never fail, or add nothing."""
    named = as_rules(rules, vars, schema_map)
    files = optional_rules(named) if db or ddl else required_rules(named)
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    with open_project(files, as_url(db), source, dialect, purpose="audit", server=Server(server_version)) as project:
        return linting.lint(project, Choice(as_texts(schemas), as_texts(tables), as_texts(exclude)), progress)


@checked
def diff(
    rules: Rules | None = None,
    *,
    from_rules: StrPath,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    fail_on: Texts = (),
    count: bool = True,
    progress: Callable[[str], None] = lambda line: None,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Diff:
    """Say for each table whether the rules have tightened or loosened, with a row that shows it."""
    files = required_rules(as_rules(rules, vars, schema_map))
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    server = Server(server_version)
    with open_project(
        files, as_url(db), source, dialect, purpose="plan", server=server, older=as_text(from_rules)
    ) as project:
        return comparing.diff(project, as_texts(fail_on), progress, count=count)


@checked
def test(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    schemas: Texts | None = None,
    tables: Texts | None = None,
    exclude: Texts = (),
    progress: Callable[[str], None] = lambda line: None,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Trial:
    """Run each rule on its examples, and on rows at its boundaries. With a database, its constraint too."""
    files = required_rules(as_rules(rules, vars, schema_map))
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    with open_project(files, as_url(db), source, dialect, purpose="test", server=Server(server_version)) as project:
        return run_tests(project, Choice(as_texts(schemas), as_texts(tables), as_texts(exclude)), progress)


# Or pytest would collect it from any module that imports it.
vars(test)["__test__"] = False
