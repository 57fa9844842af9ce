"""ByoTrack's KOFT linker, with approximately the settings of its challenge entry.

    PEER_PYTHON benchmarks/koft.py IMAGES MASKS OUT GATE GAP

It needs a separate environment with byotrack==2.0.7. GATE is the association threshold in pixels
(0: automatic), and GAP the maximum number of consecutive missed frames.
"""

import sys

import byotrack
import cv2
from byotrack.api.detections import statistics
from byotrack.dataset import ctc
from byotrack.implementation.linker.frame_by_frame.koft import KOFTLinker, KOFTLinkerParameters
from byotrack.implementation.optical_flow.opencv import OpenCVOpticalFlow
from byotrack.implementation.refiner.interpolater import ForwardBackwardInterpolater


def link_masks(images: str, masks: str, output_directory: str, gate: str, max_gap: str) -> None:
    video, detections = byotrack.Video(images).normalize(), ctc.load_detections(masks)
    radius = statistics.average_radius(detections)
    settings = KOFTLinkerParameters(
        float(gate) or max(3 * radius, statistics.average_min_dist(detections)),
        detection_std=radius / 2,
        flow_std=radius,
        process_std=3 * radius,
        kalman_order=0,
        n_valid=1,
        n_gap=int(max_gap),
        cost="euclidean",
        track_building="detection",
        split_factor=1.0,
    )
    flow = OpenCVOpticalFlow(cv2.FarnebackOpticalFlow_create(winSize=20), downscale=4)
    tracks = KOFTLinker(settings, flow).run(video, detections)
    tracks = ForwardBackwardInterpolater().run(video, tracks)
    ctc.save_tracks(
        tracks, output_directory, detections_sequence=detections, default_radius=radius, n_digit=3
    )


if __name__ == "__main__":
    link_masks(*sys.argv[1:])
