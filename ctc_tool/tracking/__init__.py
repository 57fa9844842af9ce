"""Detections to links."""
