"""The names of the networks' outputs."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, PositiveInt

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.errors import InputError

EMBEDDING_OUTPUT = "embedding"
EMBEDDING_CHANNEL_COUNT = 16


class NetworkOutput(BaseModel, frozen=True):
    """Consecutive channels of a network's output tensor. The field names are manifest keys."""

    name: str
    channel_count: PositiveInt = 1


SIAMESE_OUTPUTS = (NetworkOutput(name=EMBEDDING_OUTPUT, channel_count=EMBEDDING_CHANNEL_COUNT),)


def list_segmentation_outputs(network: NetworkSettings) -> tuple[NetworkOutput, ...]:
    """Return the outputs of a segmentation network with these settings, in channel order."""
    return tuple(NetworkOutput(name=name) for name in network.outputs)


def split_outputs(tensor: np.ndarray, outputs: Sequence[NetworkOutput]) -> dict[str, np.ndarray]:
    """Return views of a (batch, y, x, channels) tensor by output name.

    Raises:
        InputError: The tensor does not have the number of channels that `outputs` declares.
    """
    ends = np.cumsum([output.channel_count for output in outputs])
    if ends[-1] != tensor.shape[-1]:
        raise InputError(
            f"The network has {tensor.shape[-1]} output channels, but its manifest declares "
            f"{ends[-1]}. Use another model."
        )
    parts = np.split(tensor, ends[:-1], axis=-1)
    return {output.name: part for output, part in zip(outputs, parts, strict=True)}
