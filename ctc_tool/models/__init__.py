"""Model directories, networks and classifiers."""
