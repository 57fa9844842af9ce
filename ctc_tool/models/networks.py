"""Segmentation networks: (batch, y, x, inputs) to (batch, y, x, outputs) logits."""

from typing import Any

import numpy as np

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.models.backend import keras

layers = keras.layers
Tensor = Any


def build_network(settings: NetworkSettings) -> keras.Model:
    """Build one fully convolutional network or, if `settings.separate`, one per output."""
    build_body = {"lean": _build_lean_unet, "unet": _build_unet}[settings.architecture]
    frames = keras.Input((None, None, settings.input_channel_count))
    if settings.separate:
        heads = [build_body(frames, settings.widths, 1) for _ in settings.outputs]
        logits = layers.Concatenate()(heads)
    else:
        logits = build_body(frames, settings.widths, len(settings.outputs))
    return keras.Model(frames, logits)


def _build_unet(x: Tensor, widths: tuple[int, ...], output_count: int) -> Tensor:
    """Apply Lux and Matula's U-Net. The sigmoid of one logit equals their two-class softmax."""

    def convolve_twice(x: Tensor, width: int) -> Tensor:
        for _ in range(2):
            x = layers.Conv2D(
                width, 3, padding="same", activation="relu", kernel_initializer="he_normal"
            )(x)
        return x

    skips = []
    for width in widths[:-1]:
        skips.append(convolve_twice(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolve_twice(x, widths[-1])
    for skip in reversed(skips):
        x = layers.UpSampling2D(interpolation="bilinear")(x)
        x = convolve_twice(layers.Concatenate()([x, skip]), skip.shape[-1])
    return layers.Conv2D(output_count, 1, name=_create_head_name())(x)


def _build_lean_unet(x: Tensor, widths: tuple[int, ...], output_count: int) -> Tensor:
    """Apply a residual U-Net whose convolutions run at half resolution or less, for speed."""
    skips = []
    for level, width in enumerate(widths):
        x = apply_convolution_block(x, width, kernel_size=4 if level == 0 else 3, stride=2)
        x = x + apply_convolution_block(
            x if level == 0 else apply_convolution_block(x, width), width
        )
        skips.append(x)
    for skip in reversed(skips[:-1]):
        width = skip.shape[-1]
        x = apply_convolution_block(skip + DepthToSpace()(layers.Conv2D(4 * width, 1)(x)), width)
    return DepthToSpace()(
        layers.Conv2D(4 * output_count, 3, padding="same", name=_create_head_name())(x)
    )


def apply_convolution_block(x: Tensor, width: int, kernel_size: int = 3, stride: int = 1) -> Tensor:
    """Apply a convolution with `width` output channels, batch normalization and ReLU."""
    x = layers.Conv2D(width, kernel_size, stride, padding="same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x))


def _create_head_name() -> str:
    """Return a unique layer name with "head", by which the optimizer identifies output layers."""
    return f"head_{keras.backend.get_uid('head')}"


class DepthToSpace(keras.layers.Layer):
    """Rearrange (batch, y, x, 4 c) to (batch, 2 y, 2 x, c)."""

    def call(self, x: Tensor) -> Tensor:
        return keras.ops.depth_to_space(x, 2)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        return shape[0], None, None, shape[3] // 4


def load_network(settings: NetworkSettings, weights: dict[str, np.ndarray]) -> keras.Model:
    """Build the network and assign `weights`, the arrays of `weights.npz`."""
    network = build_network(settings)
    network.set_weights(
        [weights[f"arr_{index}"].astype(np.float32) for index in range(len(weights))]
    )
    return network
