"""The named features that the linker's classifiers read. Lengths are in cell diameters."""
