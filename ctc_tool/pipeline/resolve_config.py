"""Resolution of `RunOptions` to a model, settings, a device and a thread count."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ctc_tool.baselines.panteli.siamese import SiameseTracker
from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import read_method_preset, resolve_run_settings
from ctc_tool.config.settings import Settings
from ctc_tool.core.calibration import Calibration
from ctc_tool.core.detections import Detections
from ctc_tool.core.mask import equivalent_diameter
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import Movie
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.models.model import Model
from ctc_tool.models.registry import find_model
from ctc_tool.models.runtime.device import check_device_name, resolve_device
from ctc_tool.models.runtime.loading import load_segmentation_predictor, load_siamese_predictor
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.parallel import count_usable_cores

if TYPE_CHECKING:
    from ctc_tool.segmentation.segmenter import Segmenter
    from ctc_tool.segmentation.volume_segmenter import VolumeSegmenter

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunConfig:
    """The resolved configuration of a run. Networks and classifiers are loaded on first use.

    Attributes:
        model: The model, verified against its manifest.
        method: The name of the method preset.
        settings: The merged settings of the model, preset, parameter files and options.
        requested_device: `auto`, `cpu` or `gpu`.
        workers: The number of threads.
        is_diameter_from_model: Whether `dataset.diameter` describes only the model's training data.
    """

    model: Model
    method: str
    settings: Settings
    requested_device: str
    workers: int
    is_diameter_from_model: bool = False

    def log_summary(self, device: str) -> None:
        """Log the model, the method and `device`, the device that the run actually uses."""
        logger.info(f"Model {self.model.name}, method {self.method}, device {device}.")

    @cached_property
    def device(self) -> str:
        """`cpu` or `gpu`. The first use may initialize CUDA, so use it only to run a network."""
        return resolve_device(self.requested_device)

    @cached_property
    def linker_model(self) -> LinkerModel:
        return self.model.load_linker()

    @cached_property
    def predictor(self) -> Predictor:
        return load_segmentation_predictor(self.model, self.device)

    @property
    def fixed_diameter(self) -> float | None:
        """`dataset.diameter` in pixels, unless it is unset or must be checked against the movie."""
        return None if self.is_diameter_from_model else self.settings.dataset.diameter

    def resolve_diameter(self, frames: Sequence[np.ndarray]) -> float:
        """Return the cell diameter in pixels for (y, x) `frames`.

        Raises:
            InputError: It is neither set nor stored in the model, and cannot be estimated.
        """
        if self.fixed_diameter:
            return self.fixed_diameter
        from ctc_tool.pipeline.resolve_diameter import (
            check_stored_diameter,
            resolve_unknown_diameter,
        )
        from ctc_tool.segmentation.diameter_trials import TrialSegmenter, select_sample_frames

        # On the CPU, the estimate is the same for every device, and no trial shape is compiled.
        is_cpu = self.device == "cpu"
        predictor = self.predictor if is_cpu else load_segmentation_predictor(self.model, "cpu")
        segmenter = TrialSegmenter(
            select_sample_frames(frames), predictor, self.linker_model["hypothesis"], self.settings
        )
        if stored_diameter := self.settings.dataset.diameter:
            return check_stored_diameter(segmenter, stored_diameter, self.workers)
        return resolve_unknown_diameter(segmenter, self.workers)

    def create_segmenter(self, movie: Movie) -> "Segmenter | VolumeSegmenter":
        """Return a segmenter for a 2D or 3D movie, whose calibration includes the user's values."""
        from ctc_tool.segmentation.segmenter import Segmenter

        if len(movie.shape) == 3:
            return self._create_volume_segmenter(movie)
        diameter = self.resolve_diameter(movie)
        return Segmenter(
            movie, self.predictor, self._adapt_settings(diameter), diameter, self.workers
        )

    def _adapt_settings(self, diameter: float) -> Settings:
        """Return `settings`, with rescaling enabled if `diameter` replaces the model's."""
        if not self.is_diameter_from_model or diameter == self.settings.dataset.diameter:
            return self.settings
        network = self.settings.network.model_copy(update={"rescale": True})
        return self.settings.model_copy(update={"network": network})

    def _create_volume_segmenter(self, movie: Movie) -> "VolumeSegmenter":
        from ctc_tool.segmentation.volume_estimates import estimate_anisotropy, select_sample_slices
        from ctc_tool.segmentation.volume_segmenter import VolumeSegmenter, check_volume_settings

        check_volume_settings(self.settings, movie.name)
        _, y_size, x_size = movie.calibration.spacing
        y_spacing = y_size / x_size if y_size and x_size else 1
        diameter = self.fixed_diameter or self.resolve_diameter(
            select_sample_slices(movie, y_spacing)
        )
        if (anisotropy := movie.calibration.anisotropy) is None:
            anisotropy = estimate_anisotropy(movie, diameter, y_spacing)
            warn_of_estimated_anisotropy(anisotropy, movie.calibration)
        return VolumeSegmenter(
            movie,
            self.predictor,
            self.settings,
            diameter,
            (anisotropy, y_spacing, 1),
            self.workers,
            is_anisotropy_estimated=movie.calibration.anisotropy is None,
        )

    def create_siamese_tracker(
        self, frames: Sequence[np.ndarray] | None, detections: Detections
    ) -> SiameseTracker:
        """Return a tracker for (y, x) `frames`, scaled to the median detection's diameter."""
        if frames is None or len(detections.shape) != 2:
            raise InputError("Siamese tracking requires 2D images. Use the default method.")
        predictor = load_siamese_predictor(self.model)
        diameter = float(equivalent_diameter(np.median(detections.area)))
        return SiameseTracker(frames, predictor, diameter)


def warn_of_estimated_anisotropy(anisotropy: float, calibration: Calibration) -> None:
    """Log the estimated z spacing in x pixels, and the arguments that `calibration` lacks."""
    missing_arguments = [
        format_argument(name)
        for name, axis in (("pixel_size", "x"), ("z_spacing", "z"))
        if not calibration.get_spacing(axis)
    ]
    logger.warning(
        f"The voxel size is unknown. Estimated z spacing: {anisotropy:g} px, assuming round cells. "
        f"To override it, set {' and '.join(missing_arguments)}."
    )


def resolve_run_config(
    options: RunOptions, dataset: str | None = None, sequence: str | None = None
) -> RunConfig:
    """Validate `options` and resolve their defaults.

    Args:
        options: The options as the user passed them.
        dataset: A challenge dataset's name. Selects its model and parameter file.
        sequence: A sequence number such as `01`. Selects that file's per-sequence overrides.
    """
    if options.workers is not None and options.workers < 1:
        raise InputError(
            f"{format_argument('workers')} is {options.workers}; it must be at least 1."
        )
    model = find_model(options.model or read_method_preset(options.method).get("model"), dataset)
    settings = resolve_run_settings(model.settings, options, dataset, sequence)
    check_device_name(options.device)
    workers = options.workers or count_usable_cores()
    is_from_model = _is_diameter_from_model(model, options, dataset, sequence)
    return RunConfig(model, options.method, settings, options.device, workers, is_from_model)


def _is_diameter_from_model(
    model: Model, options: RunOptions, dataset: str | None, sequence: str | None
) -> bool:
    """Return whether only the model sets the diameter, and it was not trained on `dataset`."""
    settings, trained_on = model.settings, model.manifest.trained_on
    # The first entry is the model's own data. The others can be a parent's, or the linker's.
    own_dataset = trained_on[0].name.partition("/")[0] if trained_on else ""
    if settings.dataset.diameter is None or own_dataset == dataset:
        return False
    unset = settings.dataset.model_copy(update={"diameter": None})
    settings = settings.model_copy(update={"dataset": unset})
    return resolve_run_settings(settings, options, dataset, sequence).dataset.diameter is None
