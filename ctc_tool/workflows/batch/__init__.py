"""Tracking of many movies with the same options."""
