"""Reproduction of the shipped models and of their cross-validation folds."""
