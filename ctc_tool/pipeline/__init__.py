"""The stages of a run: configuration, segmentation, linking, saving and export."""
