"""A `Predictor` that needs no network."""

import cv2
import numpy as np
from scipy.special import logit
from skimage.segmentation import watershed

FOREGROUND_THRESHOLD = 0.5
CORE_THRESHOLD = 0.7


class FakePredictor:
    """Segments bright objects by thresholding the normalized central frame.

    The marker is the distance to the background relative to its maximum in each connected
    component, as in the training targets.

    Attributes:
        batch_size: The result of `get_batch_size`.
        frame_channel: The input channel of the central frame; by default, the middle one.
        batch_shapes: The shape of each batch that `predict` has received.
    """

    def __init__(self, batch_size=1, frame_channel=None):
        self.frame_channel = frame_channel
        self.batch_size, self.batch_shapes = batch_size, []

    def get_batch_size(self, image_shape):
        return self.batch_size

    def predict(self, batch):
        self.batch_shapes.append(batch.shape)
        channel = batch.shape[-1] // 2 if self.frame_channel is None else self.frame_channel
        foreground = batch[..., channel] > FOREGROUND_THRESHOLD
        marker = np.array([_compute_normalized_distance(image) for image in foreground])
        contact = np.array(list(map(_compute_contact, marker)))
        outputs = {"foreground": foreground, "marker": marker, "contact": contact}
        return {
            name: logit(np.clip(probability, 1e-4, 1 - 1e-4))[..., None].astype(np.float32)
            for name, probability in outputs.items()
        }


def _compute_contact(marker):
    """Return 1 where the basins of two separate cores of `marker` meet, else 0."""
    _, cores = cv2.connectedComponents(np.uint8(marker > CORE_THRESHOLD))
    basins = np.uint16(watershed(-marker, cores, mask=marker > 0))
    return np.float32((basins > 0) & (cv2.dilate(basins, np.ones((7, 7), np.uint8)) > basins))


def _compute_normalized_distance(foreground):
    distance = cv2.distanceTransform(np.uint8(foreground), cv2.DIST_L2, 3)
    component_count, labels = cv2.connectedComponents(np.uint8(foreground))
    max_distances = np.ones(component_count)
    np.maximum.at(max_distances, labels, distance)
    return distance / max_distances[labels]
