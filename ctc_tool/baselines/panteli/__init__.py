"""Panteli et al., "Siamese Tracking of Cell Behaviour Patterns" (2020)."""
