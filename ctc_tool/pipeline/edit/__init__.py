"""Proofreading: edits are applied to a result, and the solve is repeated around each."""
