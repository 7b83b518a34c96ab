"""Fits the weights of the audit's signals to real schemas, and writes them into the source. It needs SciPy.

python tests/benchmarks/audit_weights.py FOLDER...

Each folder has schemas in postgres/ and sqlserver/. Those of the first count double. Run it twice after a change to
the signals, since a few of them rest on scores.
"""

import json
import sys
from collections import Counter
from dataclasses import dataclass, field
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

sys.path.insert(0, str(Path(__file__).parent.parent))

import knock_out
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.queries import joins_of
from ruleroute.audits.references import signals
from ruleroute.audits.references.guesser import Guesser
from ruleroute.audits.references.parents import Parents
from ruleroute.model.masks import Masks

SIGNALS = {signal: number for number, signal in enumerate(signals.Signal)}
PRIORS = np.array([signal.prior for signal in SIGNALS], float)
# How firmly a weight is held to its prior.
FIRMNESS = 1.5


@dataclass
class Case:
    """One schema with some of its keys gone: the guesses of each column, and which of them were declared."""

    # A schema never declares all its true references. The fit finds that share for each case, and this is its least.
    least_undeclared: float
    # By column: how much it counts, and its number of guesses.
    shares: list = field(default_factory=list)
    sizes: list = field(default_factory=list)
    # By guess.
    strengths: list = field(default_factory=list)
    declared: list = field(default_factory=list)


def case_of(project, joins, gone, share, *, all_keys=False):
    schema = knock_out.without(project.schema, gone, all_keys=all_keys)
    is_whole = not knock_out.references(schema)
    tables = [table for table in schema.tables.values() if table.kind != "view"]
    audited = AuditedSchema(schema, project.engine, None, tables, {}, Masks())
    guesser = Guesser(Parents(audited, {}), joins)
    case = Case(0.2 if is_whole else 0.6)
    names = []
    for table in audited.whole_tables:
        for columns, guesses in guesser.guesses(table).items():
            if joinable := [guess for guess in guesses if guess.can_join]:
                names.append(columns)
                case.sizes.append(len(joinable))
                case.strengths += ([(SIGNALS[one.signal], one.strength) for one in guess.seen] for guess in joinable)
                case.declared += (knock_out.identity(schema, table, guess.key) in gone for guess in joinable)
    # Neither a large schema, nor a column that is in every table, may decide alone.
    share *= min(1, (60 if is_whole else 15) / len(gone)) ** 0.75
    uses = Counter(names)
    case.shares = [share * min(1, 5 / uses[name]) ** 0.5 for name in names]
    return case


def cases_of(path, share):
    project = knock_out.opened(path, path.parent.name)
    joins = joins_of(project, ())
    declared = knock_out.references(project.schema)
    return [
        case_of(project, joins, declared, share),
        case_of(project, joins, declared, 0.3 * share, all_keys=True),
        *(case_of(project, joins, gone, 0.6 * share) for gone in knock_out.quarters(project.schema)[:2]),
    ]


def fitted(cases):
    """By maximum likelihood. A column's guesses share one chance with there being no parent."""
    rows = [row for case in cases for row in case.strengths]
    numbers, values = zip(*(cell for row in rows for cell in row), strict=True)
    strengths = sparse.csr_matrix((values, numbers, np.cumsum([0, *map(len, rows)])), (len(rows), len(SIGNALS)))
    shares = np.concatenate([case.shares for case in cases])
    column = np.repeat(np.arange(len(shares)), np.concatenate([case.sizes for case in cases]))
    case_of_column = np.repeat(np.arange(len(cases)), [len(case.shares) for case in cases])
    declared = np.concatenate([case.declared for case in cases]).astype(float)
    parents = np.bincount(column, declared)
    declared /= np.maximum(parents, 1)[column]
    has_key = parents > 0

    def loss(unknowns):
        weights, undeclared = unknowns[: len(SIGNALS)], unknowns[len(SIGNALS) :][case_of_column]
        logs = strengths @ weights
        odds = np.exp(np.minimum(logs, 50))
        total = np.bincount(column, odds)
        # A column without a key has no parent, or one that was never declared.
        keyless = 1 + undeclared * total
        losses = np.log(1 + total) - np.where(has_key, np.log(1 - undeclared), np.log(keyless))
        slopes = odds * (1 / (1 + total) - np.where(has_key, 0, undeclared / keyless))[column] - declared
        by_case = np.bincount(case_of_column, shares * np.where(has_key, 1 / (1 - undeclared), -total / keyless))
        moved = weights - PRIORS
        return (
            shares @ losses - shares[column] @ (declared * logs) + FIRMNESS * moved @ moved,
            np.concatenate([strengths.T @ (shares[column] * slopes) + 2 * FIRMNESS * moved, by_case]),
        )

    bounds = [(prior / 3 if prior >= 0 else None, prior / 3 if prior <= 0 else None) for prior in PRIORS]
    bounds += ((case.least_undeclared, 0.9) for case in cases)
    start = [*PRIORS, *(case.least_undeclared for case in cases)]
    weights = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return {signal.name: round(weights[at], 2) for signal, at in SIGNALS.items() if at in {*numbers}}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    work = [
        (path, 1 if number else 2)
        for number, folder in enumerate(sys.argv[1:])
        for dialect in ("postgres", "sqlserver")
        for path in sorted(Path(folder, dialect).glob("*"))
    ]
    with Pool() as pool:
        found = fitted([case for cases in pool.starmap(cases_of, work, 1) for case in cases])
    Path(signals.__file__).with_name("weights.json").write_text(json.dumps(found, indent=2) + "\n", encoding="utf-8")
    print(f"Fitted {len(found)} weights to {len(work)} schemas.")
