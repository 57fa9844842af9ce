"""Seeded movies of moving, colliding, dividing and dying cells, with their ground truth."""

from ctc_tool.simulate.rendering import Modality
from ctc_tool.simulate.simulation import Simulation, simulate
from ctc_tool.simulate.writing import write_simulation

__all__ = ["Modality", "Simulation", "simulate", "write_simulation"]
