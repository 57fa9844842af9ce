"""Tables as named columns: features, measurements and exports."""

from collections.abc import Iterable, Sequence

import numpy as np

# One-dimensional arrays of equal length, by column name.
Table = dict[str, np.ndarray]


def count_rows(table: Table) -> int:
    """Return the length of the columns of a table that has at least one."""
    return len(next(iter(table.values())))


def select_rows(table: Table, rows: np.ndarray | slice) -> Table:
    """Return the rows given by indices, a boolean mask or a slice."""
    return {name: column[rows] for name, column in table.items()}


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of one or more tables with the same columns, in order."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def stack_columns(table: Table, names: Iterable[str]) -> np.ndarray:
    """Return the named columns as one (rows, names) array."""
    return np.column_stack([table[name] for name in names])


def create_empty_table(names: Iterable[str], dtype: type = float) -> Table:
    """Return a table with these columns and no rows."""
    return {name: np.empty(0, dtype) for name in names}
