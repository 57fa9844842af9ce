import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from ctc_tool.segmentation.watershed import seeded_watershed


def test_watershed_in_bands_equals_whole_image_watershed(monkeypatch):
    rng = np.random.default_rng(0)
    heights = ndimage.gaussian_filter(rng.random((90, 70)), 2)
    region = heights > np.percentile(heights, 55)
    seeds = ndimage.label(heights == ndimage.maximum_filter(heights, 5))[0]
    monkeypatch.setattr("ctc_tool.segmentation.watershed.PIXELS_PER_BAND", 700)
    assert np.array_equal(
        seeded_watershed(heights, seeds, region), watershed(-heights, seeds, mask=region)
    )
