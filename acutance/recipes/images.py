"""The settings that the systems for single pictures share."""

from collections.abc import Collection
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from acutance.recipes.base import Batch, Recipe
from acutance.recipes.settings import Settings, Span
from acutance.recipes.shapes import Shape, unfit_patches

Patch = Annotated[int, Field(ge=4, le=4096)]


class Phase(Settings):
    """A stage of the run. Keys that it leaves out are the recipe's."""

    POSITIONS = SPANS = ("length",)

    length: Span
    name: str | None = Field(default=None, max_length=100)
    patch: Patch | None = None
    batch: Batch | None = None
    lr: Annotated[float, Field(gt=0)] | None = None


class ImageRecipe(Recipe):
    WATCHED = "loss"
    SHAPE_OPTIMIZERS = ("optimizer",)

    start: Literal["published", "identity"] = "published"
    """the first weights: random, or a network that returns its input"""
    optimizer: Literal["adam", "adamw", "soap"] = "adam"
    """soap learns more in a short run"""
    weight_decay: float = Field(default=0, ge=0)
    """for adam and adamw"""
    patch: Patch = 256
    """the side of a training input, in every phase"""
    phases: tuple[Phase, ...] = ()
    """stages in order, as YAML: '[{length: 500, patch: 64, batch: 8}, ...]'; the last goes on to the end"""
    augment: bool = False
    """beyond the published augmentation: prefer crops with detail, and vary colours, scale and contrast"""
    blur_folder: Literal["blur_gamma", "blur"] = "blur_gamma"
    """which to use where a video has both"""
    folders: Literal["auto", "videos", "photographs"] = "auto"
    """what a folder of sharp pictures is; a video is held out whole"""
    val_crop: Annotated[int, Field(ge=16)] | None = None
    """validate on only the middle of each picture, this many pixels a side"""

    @property
    def channels(self) -> int:
        return 3

    @property
    def multiple(self) -> int:
        """What the network needs a patch to be a multiple of."""
        return 1

    @property
    def shapes(self) -> list[Shape]:
        return [
            Shape(phase.name or str(number), phase.patch or self.patch, phase.batch or self.batch)
            for number, phase in enumerate(self.phases, 1)
        ] or [Shape("", self.patch, self.batch)]

    @property
    def patches(self) -> list[int]:
        return [shape.patch for shape in self.shapes]

    @property
    def smallest_target(self) -> int:
        return min(self.patches) * self.scale

    @property
    def training_pixels(self) -> float:
        return (self.steps or 0) * fmean(shape.batch * shape.patch**2 for shape in self.shapes)

    def misfits(self) -> list[str]:
        # What a user's own network needs is known only once it is imported.
        return [] if self.import_path else unfit_patches(self.shapes, self.multiple)

    def outline(self) -> str:
        if not self.phases:
            return super().outline()
        return f"{self.steps:,} step{'s' * (self.steps != 1)} in {len(self.phases)} phase{'s' * (len(self.phases) > 1)}"

    def displaced_by(self, keys: Collection[str]) -> dict[str, Any]:
        unset = dict.fromkeys({"patch", "batch", "lr"}.intersection(keys))
        return super().displaced_by(keys) | {"phases": [phase.model_dump() | unset for phase in self.phases]}

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.weight_decay and self.optimizer == "soap":
            raise ValueError("soap has no weight decay. Set weight_decay to 0, or optimizer to adamw")
        return self
