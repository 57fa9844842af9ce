"""The `simulate` command."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

logger = logging.getLogger(__name__)


def run_simulate_command(
    out: Annotated[Path, Option(metavar="DIR", help="Output dataset directory.")],
    frames: Annotated[int, Option(metavar="N", help="Number of frames.")] = 60,
    size: Annotated[int, Option(metavar="PX", help="Frame width and height.")] = 512,
    cells: Annotated[int, Option(metavar="N", help="Initial number of cells.")] = 30,
    seed: Annotated[int, Option(metavar="N", help="Random seed.")] = 0,
    diameter: Annotated[float, Option(metavar="PX", help="Typical cell diameter.")] = 24,
    look: Annotated[
        Literal["fluorescence", "transmitted"], Option(help="Imaging modality.")
    ] = "fluorescence",
    slices: Annotated[
        int, Option(metavar="N", help="Number of z slices. More than 1 gives a 3D movie.")
    ] = 1,
    anisotropy: Annotated[float, Option(metavar="PX", help="Distance between z slices.")] = 1,
) -> None:
    """Simulate a movie with its ground truth, in the challenge's layout.

    Writes DIR/01, DIR/01_GT and DIR/01_ERR_SEG. Existing files are never overwritten.

    Example: ctc-tool simulate --out sim --frames 40 --cells 20
    """
    from ctc_tool import simulate as simulator

    simulation = simulator.simulate(
        frames, size, cells, seed, diameter, look, slices=slices, anisotropy=anisotropy
    )
    simulator.write_simulation(simulation, out)
    logger.info(f"Wrote {frames} frames with {len(simulation.tracks)} tracks to {out / '01'}")
