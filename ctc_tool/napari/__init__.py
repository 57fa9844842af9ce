"""The napari plugin. Only `widget` imports napari, which is not a dependency of the package."""
