"""Three-frame clips of random cell types under random microscopes, for training `general`."""

from ctc_tool.simulate.clips.clip import Clip, simulate_clip

__all__ = ["Clip", "simulate_clip"]
