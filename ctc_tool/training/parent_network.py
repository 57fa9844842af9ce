"""The initial network of a fine-tuning run: the parent's, with the new model's outputs."""

from functools import partial

import numpy as np

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.models.backend import keras
from ctc_tool.models.networks import build_network
from ctc_tool.models.runtime.keras import build_with_weights

# The initial logit of an output that is added to a trained network: nearly all its targets are 0.
NEW_OUTPUT_LOGIT = -4


def load_parent_network(
    weights: list[np.ndarray], parent_settings: NetworkSettings, settings: NetworkSettings
) -> keras.Model:
    """Return a network for `settings` with the parent's `weights`; shared outputs are unchanged."""
    parent_outputs, outputs = parent_settings.outputs, settings.outputs
    if outputs == parent_outputs:
        return build_with_weights(partial(build_network, settings), weights)
    index_pairs = [
        (parent_outputs.index(name), index)
        for index, name in enumerate(outputs)
        if name in parent_outputs
    ]
    if settings.separate:
        parent = build_with_weights(partial(build_network, parent_settings), weights)
        network = build_network(settings)
        for parent_index, index in index_pairs:
            _get_branch(network, index).set_weights(_get_branch(parent, parent_index).get_weights())
        return network
    # Before depth-to-space, the head repeats the outputs for each position in a block.
    *body, parent_kernel, parent_bias = weights
    channel_count = len(parent_bias) // len(parent_outputs) * len(outputs)
    kernel = np.zeros((*parent_kernel.shape[:-1], channel_count), np.float32)
    bias = np.full(channel_count, NEW_OUTPUT_LOGIT, np.float32)
    for parent_index, index in index_pairs:
        source, target = np.s_[parent_index :: len(parent_outputs)], np.s_[index :: len(outputs)]
        kernel[..., target], bias[target] = parent_kernel[..., source], parent_bias[source]
    return build_with_weights(partial(build_network, settings), [*body, kernel, bias])


def _get_branch(network: keras.Model, index: int) -> keras.Model:
    """Return the part of a `separate` network that computes one output. It shares the weights."""
    return keras.Model(network.input, network.layers[-1].input[index])
