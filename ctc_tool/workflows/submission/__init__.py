"""Submissions to the Cell Tracking Challenge."""
