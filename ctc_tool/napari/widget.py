"""The widget contribution: a form that tracks an image layer in a worker thread."""

from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import napari
from magicgui.widgets import (
    CheckBox,
    ComboBox,
    Container,
    FileEdit,
    FloatSpinBox,
    Label,
    LineEdit,
    ProgressBar,
    PushButton,
    Widget,
)
from napari.layers import Image, Labels, Layer
from napari.qt.threading import create_worker
from qtpy.QtCore import Qt

from ctc_tool.config.options import InputOptions, RunOptions, Target
from ctc_tool.errors import CtcToolError
from ctc_tool.napari.layers import LayerData
from ctc_tool.napari.tracking import track_layer
from ctc_tool.utils.resources import PARAMETERS_DIRECTORY

# The options that are numbers, and their units. The value 0 leaves an option unset.
NUMBER_SUFFIXES = {
    "diameter": " px",
    "pixel_size": " µm",
    "z_spacing": " µm",
    "frame_interval": " min",
}


class TrackingWidget(Container):
    """Tracks the selected image layer, and adds its labels and tracks to the viewer."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._image = ComboBox(name="image", choices=lambda _: self._list_layers(Image))
        self._masks = ComboBox(
            name="masks",
            choices=lambda _: self._list_layers(Labels),
            nullable=True,
            tooltip="A labels layer to link instead of a segmentation.",
        )
        self._options = _create_option_widgets()
        self._output_directory = FileEdit(
            name="output_directory", mode="d", tooltip="Saves the result. Empty: nothing is saved."
        )
        self._button = PushButton(name="track_button", text="Track")
        self._progress = ProgressBar(name="progress", max=0, visible=False)
        self._status = Label(name="status")
        self._status.native.setWordWrap(True)
        self._status.native.setTextFormat(Qt.TextFormat.PlainText)
        inputs = [self._image, self._masks, *self._options, self._output_directory]
        super().__init__(widgets=[*inputs, self._button, self._progress, self._status])
        self._masks.value = None
        if isinstance(viewer.layers.selection.active, Image):
            self._image.value = viewer.layers.selection.active
        self._button.clicked.connect(self._start_tracking)

    def _list_layers(self, layer_type: type[Layer]) -> list[tuple[str, Layer]]:
        layers = self._viewer.layers
        return [(layer.name, layer) for layer in layers if isinstance(layer, layer_type)]

    def _start_tracking(self) -> None:
        if self._image.value is None:
            self._status.value = "There is no image layer. Open a movie first."
            return
        values = {widget.name: _read_value(widget) for widget in self._options}
        options = {name: value for name, value in values.items() if value is not None}
        arguments = self._image.value, self._masks.value, _read_value(self._output_directory)
        self._set_running(True)
        self._status.value = "Tracking…"
        callbacks = {
            "returned": self._add_layers,
            "errored": self._show_error,
            "finished": lambda: self._set_running(False),
        }
        create_worker(track_layer, *arguments, **options, _connect=callbacks)

    def _set_running(self, is_running: bool) -> None:
        self._button.enabled, self._progress.visible = not is_running, is_running

    def _add_layers(self, layers: list[LayerData]) -> None:
        for layer_data in layers:
            self._viewer.add_layer(Layer.create(*layer_data))
        self._status.value = "Finished." if len(layers) > 1 else "No cells were found."

    def _show_error(self, error: Exception) -> None:
        self._status.value = str(error)
        if not isinstance(error, CtcToolError | OSError):
            raise error  # napari shows the traceback.


def _create_option_widgets() -> list[Widget]:
    """Return one widget for each supported option, named like its keyword in `ctc_tool.track`."""
    methods = sorted(path.stem for path in (PARAMETERS_DIRECTORY / "methods").glob("*.toml"))
    widgets = [
        LineEdit(name="channel"),
        LineEdit(name="model"),
        ComboBox(name="method", choices=methods, value="default"),
        ComboBox(name="target", choices=get_args(Target), nullable=True),
        *(FloatSpinBox(name=name, max=1e4, step=None) for name in NUMBER_SUFFIXES),
        FileEdit(name="parameters", filter="*.toml"),
        CheckBox(name="fast"),
    ]
    options = {option.name: option for option in (*fields(RunOptions), *fields(InputOptions))}
    for widget in widgets:
        widget.tooltip = options[widget.name].metadata["description"]
        if isinstance(widget, FloatSpinBox):
            widget.native.setSpecialValueText("auto")
            widget.native.setDecimals(4)
            widget.native.setSuffix(NUMBER_SUFFIXES[widget.name])
    return widgets


def _read_value(widget: Widget) -> Any:
    """Return the value of an input widget; None if it is empty, unchecked or 0."""
    if isinstance(widget, FileEdit):
        text = widget.line_edit.value.strip()
        return Path(text).expanduser() if text else None
    if isinstance(widget, LineEdit):
        return widget.value.strip() or None
    return widget.value or None
