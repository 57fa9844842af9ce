"""Frames to probability maps and mask hypotheses."""
