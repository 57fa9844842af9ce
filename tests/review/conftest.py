import numpy as np
import pytest
import tifffile

import ctc_tool
from tests.support.edits import create_swapped_labels
from tests.support.labelled_results import create_result


@pytest.fixture
def directory(tmp_path):
    """A result in which two tracks are swapped in frame 6. Its movie is `movie.tif` beside it."""
    labels = create_swapped_labels()
    ctc_tool.save(create_result(labels), tmp_path / "result")
    tifffile.imwrite(tmp_path / "movie.tif", 200 * (labels > 0).astype(np.uint8))
    return tmp_path / "result"
