"""The settings of systems that learn to restore patches of images or of video."""

from statistics import fmean
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from acutance.console import counted
from acutance.recipes.base import Batch, Recipe
from acutance.recipes.network import NetworkSettings
from acutance.recipes.settings import Count, Settings, Span
from acutance.recipes.shapes import Shape, patch_errors

Patch = Annotated[int, Field(ge=4, le=4096)]


class Phase(Settings):
    """A stage of the run. Keys that it leaves out are the recipe's."""

    POSITIONS = SPANS = ("length",)

    length: Span
    name: str | None = Field(default=None, max_length=100)
    patch: Patch | None = None
    batch: Batch | None = None
    lr: Annotated[float, Field(gt=0)] | None = None


class PatchRecipe(Recipe):
    network: NetworkSettings = NetworkSettings()
    start: Literal["published", "identity"] = "published"
    """the initialisation: the network's own, or one that returns its input"""
    patch: Patch = 256
    """the side of a training input, in every phase"""
    augment: bool = False
    """beyond flips and turns: prefer crops with detail, and vary colours, scale and contrast"""
    blur_folder: Literal["blur_gamma", "blur"] = "blur_gamma"
    """which to use where a video has both"""
    folders: Literal["auto", "videos", "photographs"] = "auto"
    """what a folder of ground-truth images is; a video is held out whole"""
    val_crop: Annotated[int, Field(ge=16)] | None = None
    """validate on only the middle of each image, this many pixels a side"""

    @property
    def channels(self) -> int:
        return int(getattr(self.network, "channels", 3))

    @property
    def multiple(self) -> int:
        """What the network needs a patch to be a multiple of."""
        return 1

    @property
    def shapes(self) -> list[Shape]:
        return [Shape("", self.patch, self.batch)]

    @property
    def patches(self) -> list[int]:
        return [shape.patch for shape in self.shapes]

    @property
    def smallest_target(self) -> int:
        return min(self.patches) * self.scale

    @property
    def training_pixels(self) -> float:
        return (self.steps or 0) * fmean(shape.batch * shape.patch**2 for shape in self.shapes)

    def validation_errors(self) -> list[str]:
        # What a user's own network needs is known only once it is imported.
        return [] if self.import_path else patch_errors(self.shapes, self.multiple)


class VideoRecipe(PatchRecipe):
    """For a network that takes video, and `data.load_clips`."""

    SHAPE_OPTIMIZERS: ClassVar[tuple[str, ...]] = ("optimizer",)

    optimizer: Literal["adam", "soap"] = "adam"
    """soap learns more in a short run"""
    frames: int = Field(default=13, ge=1, le=1000)
    """frames a clip, and so updates a step"""
    patch: int = Field(default=256, ge=16, le=4096)
    """the side of a training input"""
    val_frames: Count | None = None
    """validate on only the first frames of each video"""

    @property
    def training_pixels(self) -> float:
        return super().training_pixels * self.frames


class ImageRecipe(PatchRecipe):
    """For a network that takes single images, and `data.load_images`."""

    EXAMPLE = "input.png restored.png"
    WATCHED = "loss"
    PHASE_KEYS = ("patch", "batch", "lr")
    SHAPE_OPTIMIZERS = ("optimizer",)

    optimizer: Literal["adam", "adamw", "soap"] = "adam"
    """soap learns more in a short run"""
    weight_decay: float = Field(default=0, ge=0)
    """for adam and adamw"""
    phases: tuple[Phase, ...] = ()
    """stages in order, as YAML: '[{length: 500, patch: 64, batch: 8}, ...]'; the last goes on to the end"""

    @property
    def shapes(self) -> list[Shape]:
        return [
            Shape(phase.name or str(number), phase.patch or self.patch, phase.batch or self.batch)
            for number, phase in enumerate(self.phases, 1)
        ] or super().shapes

    def outline(self) -> str:
        return (
            f"{counted(self.steps or 0, 'step')} in {counted(len(self.phases), 'phase')}"
            if self.phases
            else super().outline()
        )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.weight_decay and self.optimizer == "soap":
            raise ValueError("soap has no weight decay. Set weight_decay to 0, or optimizer to adamw")
        return self
