"""Lineage trees in the Newick format."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ctc_tool.core.table import Table
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.io.export.csv_tables import format_column

# The format has no header, and many parsers reject comments, so the node names identify an export.
_FIRST_NODE_PATTERN = re.compile(rb"\(*cell\d+:[\d.e+-]+[,);]")


def check_newick_path(path: Path) -> None:
    """Raise `InputError` unless `write_newick` may write to `path`."""
    check_output_file(path, _is_previous_output)


def write_newick(path: Path, cycles: Table) -> None:
    """Write one line per lineage of a cycle table, with a node `cellN` per cell.

    A branch length is the cycle length: in minutes if the table has them, else in frames.
    """
    lengths = format_column(cycles.get("cycle_length_min", cycles["cycle_length"]))
    cells = cycles["cell"].tolist()
    node_texts = {cell: f"cell{cell}:{text}" for cell, text in zip(cells, lengths, strict=True)}
    daughters = defaultdict(list)
    for cell, mother in zip(cells, cycles["mother"].tolist(), strict=True):
        daughters[mother].append(cell)

    def generate_tokens(root: int) -> Iterator[str]:
        stack: list[int | str] = [";\n", root]  # A deep tree would exceed the recursion limit.
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                yield item
            elif item in daughters:
                separated = [token for cell in reversed(daughters[item]) for token in (",", cell)]
                stack += [f"){node_texts[item]}", *separated[1:], "("]
            else:
                yield node_texts[item]

    with (
        atomic_write_file(path, _is_previous_output) as pending_path,
        pending_path.open("w", encoding="ascii", newline="") as file,
    ):
        for root in sorted(daughters[0]):
            file.writelines(generate_tokens(root))


def _is_previous_output(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_FIRST_NODE_PATTERN.match(file.read(2**16)))
