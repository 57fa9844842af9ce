"""A solver for binary packing programs in which a constraint's capacity can be a variable.

    maximize Σ gain(v) x(v)   subject to, per constraint c,   Σ x(v) over its users ≤ capacity(c)

The capacity is 1, or the value of the constraint's supplier variable. Dominant variables are fixed
first, and HiGHS solves the connected components that remain. Limits count variables and branches,
never seconds, so the answer is the same on every run and the time is linear in the size.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from ctc_tool.core.candidate_graph import EXCLUDED, INCLUDED, UNPINNED

MAX_FIXING_ROUNDS = 20
BATCH_SIZE = 3000
WINDOW_SIZE = 12_000
MAX_BRANCHING_SIZE = 2500
MAX_BRANCH_NODES = 50
TOLERANCE = 1e-6


@dataclass(frozen=True)
class BinaryProgram:
    """
    Attributes:
        gains: (variables,) objective coefficients.
        usage: (variables, constraints) matrix with a 1 for each constraint that a variable uses.
        suppliers: (constraints,) the variable that is each capacity, or -1 for a capacity of 1.
            A supplier uses only constraints that have no supplier.
    """

    gains: np.ndarray
    usage: sparse.csr_array
    suppliers: np.ndarray


def solve_program(program: BinaryProgram, pins: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the (variables,) boolean values, and a bound on their distance from the optimum.

    Args:
        pins: (variables,) `INCLUDED`, `EXCLUDED` or `UNPINNED`.
    """
    search = _Search(program, pins)
    search.fix_dominant_variables()
    undecided = np.flatnonzero(search.state == UNPINNED)
    shortfall = 0.0
    for batch in _group_components(search.build_matrix(undecided)) if len(undecided) else ():
        variables = undecided[batch]
        if len(variables) <= WINDOW_SIZE:
            bound = search.solve_window(variables, len(variables))
        else:
            bound = search.solve_in_windows(variables)
        achieved = program.gains[variables[search.state[variables] == INCLUDED]].sum()
        shortfall += bound - achieved if bound - achieved > 1e-3 else 0
    return search.state[:-1] == INCLUDED, shortfall


class _Search:
    """A feasible partial assignment."""

    def __init__(self, program: BinaryProgram, pins: np.ndarray) -> None:
        self.gains, self.usage, self.suppliers = program.gains, program.usage, program.suppliers
        # The extra entry is the supplier -1, a capacity of 1.
        self.state = np.append(pins, INCLUDED).astype(np.int8)
        self.is_used = np.zeros(len(self.suppliers), bool)
        self.is_supplier = np.zeros(len(self.state), bool)
        self.is_supplier[self.suppliers] = True
        self.include(np.flatnonzero(pins == INCLUDED))
        is_useless = (self.gains <= 0) & ~self.is_supplier[:-1] & (self.state[:-1] == UNPINNED)
        self.state[:-1][is_useless] = EXCLUDED

    def include(self, variables: np.ndarray) -> None:
        """Set `variables`, and the suppliers that they need, to 1."""
        constraints = self.usage[variables].indices
        self.state[variables], self.is_used[constraints] = INCLUDED, True
        suppliers = self.suppliers[constraints]
        if len(suppliers := suppliers[self.state[suppliers] == UNPINNED]):
            self.include(np.unique(suppliers))

    def exclude_infeasible(self, variables: np.ndarray) -> np.ndarray:
        """Set to 0 those of `variables` that cannot be 1, and return the undecided ones."""
        for _ in range(2):  # First the suppliers, then their users.
            variables = variables[self.state[variables] == UNPINNED]
            row, constraint = self.usage[variables].tocoo().coords
            is_closed = self.is_used[constraint] | (
                self.state[self.suppliers[constraint]] == EXCLUDED
            )
            self.state[variables[row[is_closed]]] = EXCLUDED
        return variables[self.state[variables] == UNPINNED]

    def fix_dominant_variables(self) -> None:
        """Include each variable that gains more than its best competitors together."""
        variables = self.exclude_infeasible(np.arange(len(self.gains)))
        for _ in range(MAX_FIXING_ROUNDS):
            variables = variables[~self.is_supplier[variables]]
            gains = self.gains[variables]
            row, constraint = self.usage[variables].tocoo().coords
            best, second = np.zeros((2, len(self.suppliers)))
            np.maximum.at(best, constraint, gains[row])
            is_best = gains[row] == best[constraint]
            np.maximum.at(second, constraint[~is_best], gains[row[~is_best]])
            is_unique = np.bincount(constraint[is_best], minlength=len(best))[constraint] == 1
            is_supplied = self.state[self.suppliers[constraint]] == INCLUDED
            loss = np.where(is_best & is_unique & is_supplied, second[constraint], np.inf)
            is_dominant = gains > np.bincount(row, loss, len(gains))
            if not is_dominant.any():
                break
            self.include(variables[is_dominant])
            variables = self.exclude_infeasible(variables)

    def build_matrix(self, variables: np.ndarray) -> sparse.csr_array:
        """Return the (variables, constraints) coefficients; -1 marks an undecided supplier."""
        row, constraint = self.usage[variables].tocoo().coords
        used, column = np.unique(constraint, return_inverse=True)
        supplied = np.flatnonzero(self.state[self.suppliers[used]] == UNPINNED)
        order = np.argsort(variables)
        supplier_rows = order[np.searchsorted(variables[order], self.suppliers[used[supplied]])]
        values = np.r_[np.ones(len(row)), -np.ones(len(supplied))]
        coordinates = np.r_[row, supplier_rows], np.r_[column, supplied]
        return sparse.csr_array((values, coordinates), (len(variables), len(used)))

    def solve_in_windows(self, variables: np.ndarray) -> float:
        """Slide a window along a large component. Return an upper bound on its objective.

        The bandwidth-reducing order follows time in a long component, and space in a wide one.
        """
        matrix = self.build_matrix(variables)
        gains = self.gains[variables].clip(0)
        usage = matrix.maximum(0)
        usage_counts = usage.sum(1)
        shares = usage * (gains / np.maximum(usage_counts, 1))[:, None]
        bound = shares.max(axis=0).sum() + gains[usage_counts == 0].sum()
        order = reverse_cuthill_mckee(_build_adjacency(matrix), symmetric_mode=True)
        ordered = variables[order[order < len(variables)]]
        step = 2 * WINDOW_SIZE // 3
        for start in range(0, len(ordered), step):
            head, tail = (
                self.exclude_infeasible(part)
                for part in np.split(ordered[start : start + WINDOW_SIZE], [step])
            )
            window = np.r_[head, tail]
            suppliers = self.exclude_infeasible(
                np.setdiff1d(self.suppliers[self.usage[window].indices], np.append(window, -1))
            )
            head, tail = self.exclude_infeasible(head), self.exclude_infeasible(tail)
            if len(head):
                self.solve_window(np.r_[head, tail, suppliers], len(head))
        return float(bound)

    def solve_window(self, variables: np.ndarray, commit_count: int) -> float:
        """Solve for `variables` and fix the first `commit_count`. Return the objective's bound."""
        gains, matrix = self.gains[variables], self.build_matrix(variables)
        values, bound = _relax_and_branch(gains, matrix)
        is_selected = _round_values(values, gains, matrix)[:commit_count]
        committed = variables[:commit_count]
        self.state[committed[~is_selected]] = EXCLUDED
        self.include(committed[is_selected])
        return bound


def _build_adjacency(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the bipartite graph of the variables, then the constraints."""
    return sparse.block_array([[None, matrix], [matrix.T, None]], format="csr")


def _label_components(matrix: sparse.csr_array) -> np.ndarray:
    """Return the connected component of each variable."""
    if not matrix.shape[1]:
        return np.arange(matrix.shape[0])
    return connected_components(_build_adjacency(matrix), directed=False)[1][: matrix.shape[0]]


def _group_components(matrix: sparse.csr_array) -> list[np.ndarray]:
    """Return batches of whole components, since each call of HiGHS has a fixed cost."""
    component = _label_components(matrix)
    sizes = np.bincount(component)
    batch_of_component = np.where(sizes > BATCH_SIZE, 0, sizes).cumsum() // BATCH_SIZE
    batch = np.where(sizes > BATCH_SIZE, -1 - np.arange(len(sizes)), batch_of_component)[component]
    order = np.argsort(batch, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(batch[order])) + 1)


def _relax_and_branch(gains: np.ndarray, matrix: sparse.csr_array) -> tuple[np.ndarray, float]:
    """Solve the relaxation, and branch in its fractional components. Return values and bound."""
    from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp

    def run_highs(rows: np.ndarray | slice, is_integral: bool) -> OptimizeResult:
        part = matrix[rows]
        part = part[:, np.unique(part.indices)]
        capacities = 1 + part.minimum(0).sum(0)
        return milp(
            -gains[rows],
            integrality=int(is_integral),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(part.T, ub=capacities),
            options={"node_limit": MAX_BRANCH_NODES, "mip_rel_gap": 0, "presolve": False},
        )

    values = run_highs(slice(None), is_integral=False).x
    bound = float(gains @ values)
    is_fractional = np.abs(values - values.round()) > TOLERANCE
    if is_fractional.any():
        component = _label_components(matrix)
        for label in np.unique(component[is_fractional]):
            rows = np.flatnonzero(component == label)
            if len(rows) <= MAX_BRANCHING_SIZE and (exact := run_highs(rows, True)).x is not None:
                bound -= gains[rows] @ values[rows] + exact.mip_dual_bound
                values[rows] = exact.x
    return values, bound


def _round_values(values: np.ndarray, gains: np.ndarray, matrix: sparse.csr_array) -> np.ndarray:
    """Return a feasible boolean selection near the fractional `values`."""
    if (np.abs(values - values.round()) <= TOLERANCE).all():
        return values > 0.5
    capacities = (1 + matrix.minimum(0).sum(0)).tolist()
    starts, columns, signs = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    is_supplier = matrix.minimum(0).sum(1) < 0
    is_eligible = np.where(is_supplier, values > 0.25, (gains > 0) | (values > 0.5))
    order = np.lexsort((-gains, -values.round(6), ~is_supplier))
    is_selected = np.zeros(len(values), bool)
    for variable in order[is_eligible[order]].tolist():
        entries = range(starts[variable], starts[variable + 1])
        if all(signs[entry] <= capacities[columns[entry]] for entry in entries):
            is_selected[variable] = True
            for entry in entries:
                capacities[columns[entry]] -= signs[entry]
    return is_selected
