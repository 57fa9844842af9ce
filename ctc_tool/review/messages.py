"""The JSON bodies that the page sends. Frames and pixels are those of the result."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

Coordinate = Annotated[float, Field(gt=-(2**31), lt=2**31)]


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Location(_Message):
    """A cell (`label`), a pixel (`position`), or the cell's pixel nearest to a position (both).

    Attributes:
        t: The frame index.
        label: The label of the cell's track.
        position: (y, x) in the displayed image.
    """

    t: int
    label: int | None = None
    position: tuple[Coordinate, Coordinate] | None = None


class EditOptions(_Message):
    """The optional keys of an edit that the page uses."""

    extent: str | None = None
    interpolate: bool | None = None
    override: bool | None = None


class Step(_Message):
    """One decision.

    Attributes:
        revision: That of the last update that the page has received.
        action: The action of an edit; "accept", which confirms `selection`; or "undo".
        locations: The points of the edit, in the order of its keys.
        selection: The selected cell. The page selects it again after the step.
    """

    revision: int
    action: str
    locations: list[Location] = []
    selection: Location | None = None
    options: EditOptions = EditOptions()


class QueuePosition(_Message):
    """The sort key of the review item that was last shown. The field names are stored."""

    probability: FiniteFloat
    t: int
    y: FiniteFloat
    x: FiniteFloat
