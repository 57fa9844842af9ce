"""The Cell Tracking Challenge (CTC) directory layout and track files."""
