"""The simulated camera that blurs ground truth alone."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from acutance.recipes.settings import Settings

Speed = Annotated[float, Field(ge=0, le=100)]


class CameraSpeeds(Settings):
    min_speed: Speed = 0
    """the slowest camera in training, in pixels a frame"""
    max_speed: Speed = 7
    """the fastest camera in training"""
    val_speed: Speed = 5
    """the camera's speed in validation"""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min_speed > self.max_speed:
            raise ValueError(f"min_speed ({self.min_speed:g}) must not be above max_speed ({self.max_speed:g})")
        return self
