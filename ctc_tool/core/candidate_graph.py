"""The variables of the tracking problem, and a selection of them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ctc_tool.core.detections import Detections

# The second target of an event that is an edge and not a division.
NO_TARGET = -1
# The values of a pin.
UNPINNED, EXCLUDED, INCLUDED = -1, 0, 1


@dataclass(frozen=True)
class CandidateGraph:
    """Detections and the events that can connect them. Scores are log odds; higher is better.

    Attributes:
        exclusions: (k, 2) rows of exclusion set and detection index. At most one detection of a
            set is selected.
        events: (m, 3) source, target and second target: an edge over any number of frames if the
            second target is `NO_TARGET`, else a division.
        detection_scores: (n,) for selecting each detection.
        appearance_scores: (n,) for a selected detection without an incoming event.
        disappearance_scores: (n,) for a selected detection without an outgoing event.
        event_scores: (m,) for selecting each event.
    """

    detections: Detections
    exclusions: np.ndarray
    events: np.ndarray
    detection_scores: np.ndarray
    appearance_scores: np.ndarray
    disappearance_scores: np.ndarray
    event_scores: np.ndarray

    @property
    def is_division(self) -> np.ndarray:
        """(m,) booleans."""
        return self.events[:, 2] != NO_TARGET


@dataclass(frozen=True)
class Pins:
    """Fixed variables: `INCLUDED`, `EXCLUDED` or `UNPINNED` per detection and per event."""

    detections: np.ndarray
    events: np.ndarray


@dataclass(frozen=True)
class Solution:
    """The selected variables of a `CandidateGraph`.

    Attributes:
        detections: (n,) booleans.
        events: (m,) booleans.
        status: "optimal", or "feasible" if a size limit of the solver was reached.
        gap: An upper bound on the objective's distance from the optimum, as a fraction of the
            objective.
    """

    detections: np.ndarray
    events: np.ndarray
    status: Literal["optimal", "feasible"]
    gap: float


def list_links(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (k, 2) sources and targets of (m, 3) events, and each link's (k,) event index."""
    event_index, column = np.nonzero(events[:, 1:] != NO_TARGET)
    return np.column_stack([events[event_index, 0], events[event_index, column + 1]]), event_index
