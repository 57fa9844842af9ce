import inspect
from dataclasses import fields

import numpy as np
import pytest

import ctc_tool
from ctc_tool.config.options import RunOptions


@pytest.mark.parametrize("function", [ctc_tool.track, ctc_tool.segment, ctc_tool.link])
def test_api_functions_expose_every_run_option_as_keyword(function):
    parameters = inspect.signature(function).parameters
    for option in fields(RunOptions):
        assert parameters[option.name].kind is inspect.Parameter.KEYWORD_ONLY
        assert parameters[option.name].default == option.default
        assert f"{option.name}: {option.metadata['description']}" in function.__doc__


def test_unknown_keyword_raises_type_error():
    with pytest.raises(TypeError, match="channel"):
        ctc_tool.link(np.zeros((1, 4, 4), np.uint8), channel=1)
