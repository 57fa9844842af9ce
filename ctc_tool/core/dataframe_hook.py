"""The dependency injection point of `Result.to_dataframe`.

Tables are measured and read images in higher layers, which `core` must not import. The root
package, which is imported before any of its modules, therefore registers the implementation.
"""

from collections.abc import Callable
from typing import Any

DataFrameBuilder = Callable[..., Any]

_builder: DataFrameBuilder


def set_dataframe_builder(builder: DataFrameBuilder) -> None:
    """Register a function with the parameters of `Result.to_dataframe`."""
    global _builder
    _builder = builder


def get_dataframe_builder() -> DataFrameBuilder:
    """Return the registered function."""
    return _builder
