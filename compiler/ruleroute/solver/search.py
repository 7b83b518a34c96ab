"""Asks Z3. This is the only module that imports it."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import z3

from ruleroute.solver.script import Script
from ruleroute.solver.smt import BOOL, INT, REAL, TEXT, Verdict, call, equal

# In Z3's own steps, so that a verdict does not turn on the machine's speed. Most searches take a thousand.
STEP_LIMIT = 500_000
_SORTS = {BOOL: z3.BoolSort, INT: z3.IntSort, REAL: z3.RealSort, TEXT: z3.IntSort}
_PLACES = 30


_VERDICTS = {z3.Z3_L_TRUE: Verdict.SOLVED, z3.Z3_L_FALSE: Verdict.IMPOSSIBLE, z3.Z3_L_UNDEF: Verdict.GAVE_UP}


class Solver:
    """Holds the facts of one search at a time, since to set up another solver takes longer than most searches."""

    def __init__(self) -> None:
        self.context = z3.Context()
        self.z3 = z3.SimpleSolver(ctx=self.context)
        self.z3.set(rlimit=STEP_LIMIT, ctrl_c=False)
        self.z3.push()
        self.truth = z3.BoolSort(self.context)
        self.searches = 0
        self.user: Search | None = None

    def clear(self) -> None:
        """Declarations stay."""
        self.z3.pop()
        self.z3.push()
        self.user = None


class Search:
    """Solves any formulas over one script, which may grow meanwhile."""

    def __init__(self, script: Script, solver: Solver) -> None:
        self.script = script
        self._owner = solver
        solver.searches += 1
        self._context = solver.context
        self._solver = solver.z3
        self._declared = 0
        self._stated = 0
        # For each formula, a constant that switches it on: as Z3's pointer, and as the object that keeps that alive.
        self._switches: dict[str, tuple[Any, Any]] = {}
        self._formulas: dict[int, str] = {}
        self._watched: dict[str, Any] = {}
        self._model: Any = None

    def watch(self, sort: str, formula: str) -> None:
        """So that the solutions from now on can give its value."""
        if formula not in self._watched:
            name = self.script.unknown(sort)
            self.script.fact(equal(name, formula))
            self._watched[formula] = z3.Const(name, _SORTS[sort](self._context))

    def check(self, formulas: Sequence[str]) -> Verdict:
        switches = [(self._switches.get(formula) or self._switch(formula))[0] for formula in formulas]
        self._send()
        self._model = None
        # Z3's own method would cast each of them again, which takes longer than most searches.
        assumed = (z3.Ast * len(switches))(*switches)
        answer = z3.Z3_solver_check_assumptions(self._context.ref(), self._solver.solver, len(switches), assumed)
        if answer == z3.Z3_L_UNDEF:  # what it has learnt would slow down all later searches
            self._owner.clear()
        return _VERDICTS[answer]

    def _send(self) -> None:
        script = self.script
        if self._owner.user is not self:
            self._owner.clear()
            self._owner.user = self
            self._stated = 0
        if lines := [*script.declarations[self._declared :], *script.facts[self._stated :]]:
            self._solver.from_string("".join(lines))
        self._declared, self._stated = len(script.declarations), len(script.facts)

    def _switch(self, formula: str) -> tuple[Any, Any]:
        name = self.script.unknown(BOOL)
        self.script.fact(call("=>", name, formula))
        context = self._context.ref()
        switch = z3.BoolRef(
            z3.Z3_mk_const(context, z3.Z3_mk_string_symbol(context, name), self._owner.truth.ast), self._context
        )
        self._formulas[switch.ast.value] = formula
        return self._switches.setdefault(formula, (switch.ast, switch))

    def core(self) -> set[str]:
        return {self._formulas[switch.ast.value] for switch in self._solver.unsat_core()}

    def value(self, formula: str) -> bool | Fraction:
        """In the last solution."""
        if self._model is None:
            self._model = self._solver.model()
        value = self._model.eval(self._watched[formula], model_completion=True)
        if z3.is_bool(value):
            return bool(z3.is_true(value))
        return Fraction((value.approx(_PLACES) if z3.is_algebraic_value(value) else value).as_string())
