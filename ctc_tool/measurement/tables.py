"""The tables that users get, by name, in the frame numbers and coordinates of the source movie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.result import Result
from ctc_tool.core.table import Table
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.text import FileHeader
from ctc_tool.measurement.cell_table import (
    build_cell_table,
    build_link_table,
    compute_calibrated_coordinates,
)
from ctc_tool.measurement.cycles import build_cycle_table
from ctc_tool.measurement.motion import build_msd_table, build_track_table, measure_link_distances
from ctc_tool.measurement.review_queue import build_review_table
from ctc_tool.utils.arguments import format_argument


@dataclass(frozen=True)
class Measurements:
    """The tables of one result, each computed on first use.

    Attributes:
        result: The result, which must not be edited meanwhile.
        movie: Its images, or None.
        extended: See `build_cell_table`.
        ring_width: See `build_cell_table`.
    """

    result: Result
    movie: Movie | None = None
    extended: bool = True
    ring_width: float | None = None

    def __post_init__(self) -> None:
        if self.ring_width is not None and not 1 <= self.ring_width < float("inf"):
            raise InputError(
                f"{format_argument('ring_width')} is {self.ring_width}; it must be a finite "
                "number of pixels, at least 1."
            )

    @cached_property
    def cells(self) -> Table:
        """One row per cell per frame."""
        metadata = self.result.metadata
        table = {name: column for name, column in self._cell_table.items() if name != "node"}
        table["frame"] = table["frame"] + metadata.frame_offset
        offsets = metadata.coordinate_offset
        for axis, offset in zip(AXES[-len(offsets) :], offsets, strict=True):
            table[axis] = table[axis] + offset
        return table | compute_calibrated_coordinates(table, metadata)

    @cached_property
    def links(self) -> Table:
        """One row per link; `source` and `target` are rows of `cells`."""
        links = build_link_table(self.result, self._cell_table)
        return links | measure_link_distances(self._cell_table, links, self.result.metadata)

    @property
    def mask_areas(self) -> np.ndarray:
        """The pixel count of each row of `cells`, also where the mask is interpolated."""
        masks = self.result.lineage.nodes(data="mask")
        return np.array([masks[node].area for node in self._cell_table["node"].tolist()])

    @cached_property
    def cycles(self) -> Table:
        """One row per cell, with its mother, fate and cycle length."""
        return build_cycle_table(self.result, self.result.metadata.frame_offset)

    @cached_property
    def tracks(self) -> Table:
        """One row per cell, with its path length and speed."""
        return build_track_table(self._cell_table, self.result.metadata)

    @cached_property
    def msd(self) -> Table:
        """One row per cell and time lag."""
        return build_msd_table(self._cell_table, self.result.metadata)

    @cached_property
    def _cell_table(self) -> Table:
        return build_cell_table(
            self.result, self.movie, extended=self.extended, ring_width=self.ring_width
        )


class TableKind(NamedTuple):
    """A table of `Result.to_dataframe`, which is also a CSV export format.

    Attributes:
        get_table: Returns the table.
        header: The start of the CSV header, which identifies a previous export.
        uses_images: Whether the values depend on the movie's pixels.
        extended: Whether the table needs `Measurements.extended`.
    """

    get_table: Callable[[Measurements], Table]
    header: FileHeader
    uses_images: bool = True
    extended: bool = False


TABLE_KINDS = {
    "cells": TableKind(
        lambda tables: tables.cells, b"movie,frame,track,parent,cell,lineage,", extended=True
    ),
    "cycles": TableKind(
        lambda tables: tables.cycles, b"movie,cell,mother,lineage,generation,", uses_images=False
    ),
    "tracks": TableKind(lambda tables: tables.tracks, b"movie,cell,duration,path_length,"),
    "msd": TableKind(lambda tables: tables.msd, b"movie,cell,lag,msd,pair_count"),
    "review": TableKind(
        lambda tables: build_review_table(tables.result),
        (b"movie,frame,track,y,x,reason,", b"movie,frame,track,z,y,x,reason,"),
        uses_images=False,
    ),
}
