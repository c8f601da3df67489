"""The settings of systems that learn to restore patches of images or of video."""

import math
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from acutance.console import counted
from acutance.errors import suggest
from acutance.recipes.base import Batch, OptionalPath, Recipe
from acutance.recipes.network import NetworkSettings
from acutance.recipes.settings import Count, Mark, Settings, Span
from acutance.recipes.shake import Camera
from acutance.recipes.shapes import Shape, patch_errors

Patch = Annotated[int, Field(ge=4, le=4096)]
ClipLength = Annotated[int, Field(ge=1, le=1000)]

LOSSES = (
    "l1",
    "mse",
    "rmse",
    "log-mse",
    "log-mse-yuv",
    "charbonnier",
    "fft",
    "ssim",
    "ms-ssim",
    "perceptual",
    "lpips",
    "dists",
    "gan",
)


class Phase(Settings):
    """A stage of the run. Keys that it leaves out are the recipe's."""

    POSITIONS = SPANS = ("length",)

    length: Span
    name: str | None = Field(default=None, max_length=100)
    patch: Patch | None = None
    batch: Batch | None = None
    lr: Annotated[float, Field(gt=0)] | None = None
    freeze: tuple[str, ...] = Field(default=(), max_length=1000)


class ClipPhase(Phase):
    frames: ClipLength | None = None


class Discriminator(Settings):
    width: Annotated[int, Mark.SHAPES_OPTIMIZERS] = Field(default=64, ge=1, le=512)
    """channels of the U-Net that the gan loss trains"""
    lr: Annotated[float, Field(gt=0)] | None = None
    """its learning rate (default: lr)"""
    init: OptionalPath = None
    """a run, a checkpoint or a Real-ESRGAN discriminator, to start it from"""


def keys_after(own: str, steps: list[Any], val_steps: list[Any]) -> dict[str, Any]:
    """The steps as keys, for an experiment that always starts with a step of the name `own`."""

    def rest(chain: list[Any]) -> list[Any]:
        return chain[1:] if chain and own in chain[0] else chain

    return {"degradation": rest(steps), "val_degradation": rest(val_steps) or ["unchanged"]}


class PatchRecipe(Recipe):
    network: NetworkSettings = NetworkSettings()
    start: Literal["published", "identity"] = "published"
    """the initialisation: the network's own, or one that returns its input"""
    patch: Patch = 256
    """the side of a training input, in every phase"""
    augment: bool = False
    """beyond flips and turns: prefer crops with detail, and vary colours, scale and contrast"""
    degradation: Annotated[tuple[Any, ...], Mark.TASK] = Field(default=(), max_length=100)
    """steps that make inputs of ground truth, after the experiment's own, as YAML: '[blur, jpeg: {quality: 40..90}]'"""
    val_degradation: Annotated[tuple[Any, ...], Mark.TASK] = Field(default=(), max_length=100)
    """the same for validation, the test and evaluate (default: degradation)"""
    pairs_only: bool = False
    """refuse data that is only ground truth"""
    weight_decay: float = Field(default=0, ge=0)
    """for adam and adamw"""
    betas: Annotated[tuple[Annotated[float, Field(ge=0, lt=1)], ...], Mark.SHAPES_OPTIMIZERS] = Field(
        default=(), max_length=2
    )
    """the optimiser's two (default: 0.9 0.999, and 0.95 0.99 for soap)"""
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

    def inherited(self, kept: Mapping[str, Any], told: Collection[str]) -> dict[str, Any]:
        """Validation follows the steps that the user gives for training."""
        return {key: value for key, value in kept.items() if key != "val_degradation" or "degradation" not in told}

    def degradation_steps(self) -> list[Any]:
        return list(self.degradation)

    def optimizer_options(self) -> dict[str, Any]:
        """For `create_optimizer`."""
        return {"weight_decay": self.weight_decay} | ({"betas": self.betas} if self.betas else {})

    @model_validator(mode="after")
    def _fits_the_optimizer(self) -> Self:
        if self.weight_decay and getattr(self, "optimizer", None) in ("soap", "soap-factored"):
            raise ValueError("soap has no weight decay. Set weight_decay to 0, or choose another optimizer")
        if len(self.betas) == 1:
            raise ValueError("betas is two numbers, such as 0.9 0.99")
        return self


class VideoRecipe(PatchRecipe):
    """For a network that takes video, and `data.load_clips`."""

    optimizer: Annotated[Literal["adam", "soap"], Mark.SHAPES_OPTIMIZERS] = "adam"
    """soap learns more in a short run"""
    frames: ClipLength = 13
    """frames a clip, and so updates a step"""
    patch: int = Field(default=256, ge=16, le=4096)
    """the side of a training input"""
    val_frames: Count | None = None
    """validate on only the first frames of each video"""

    @property
    def training_pixels(self) -> float:
        return super().training_pixels * self.frames

    def clip_dataset(self) -> Any:
        """A subclass of `ClipDataset` for `load_clips` to use in its place, or None."""
        return None


class PhasedRecipe(PatchRecipe):
    """What `ImageRecipe` and `ClipRecipe` share: one update a batch, with named losses, in phases."""

    PHASE_KEYS: ClassVar[tuple[str, ...]] = ("patch", "batch", "lr")
    PIXEL_TERMS: ClassVar[tuple[str, ...]] = ("l1", "mse")
    """The task's own terms that `losses` take the place of."""

    optimizer: Annotated[Literal["adam", "adamw", "soap", "soap-factored"], Mark.SHAPES_OPTIMIZERS] = "adam"
    """soap learns more in a short run, and soap-factored is its cheaper form for wide convolutions"""
    losses: dict[str, float] = Field(default={}, max_length=50)
    """weights by name, in place of the experiment's pixel loss, as YAML: '{l1: 1, perceptual: 1, gan: 0.1}'"""
    lr_factors: Annotated[dict[str, Annotated[float, Field(gt=0)]], Mark.SHAPES_OPTIMIZERS] = Field(
        default={}, max_length=1000
    )
    """parts of the network that learn at another rate, as YAML: '{flow: 0.125}'"""
    magnify: float = Field(default=0, ge=0, le=1)
    """with augment, the share of ground-truth crops that are magnified up to 3 times, to be as soft as a camera's"""
    natural_colours: bool = False
    """with augment, channels share one contrast and chroma is softened, as in a camera's photographs"""
    discriminator: Discriminator = Discriminator()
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

    def loss_weights(self) -> dict[str, float]:
        replaced = dict.fromkeys(self.PIXEL_TERMS, 0.0) if self.losses else {}
        return super().loss_weights() | replaced | {name.rpartition(":")[2]: w for name, w in self.losses.items()}

    @model_validator(mode="after")
    def _varies_with_augment(self) -> Self:
        for key, off in (("magnify", "0"), ("natural_colours", "false")):
            if getattr(self, key) and not self.augment:
                raise ValueError(f"{key} is a part of augment. Set augment to true, or {key} to {off}")
        return self

    @field_validator("losses")
    @classmethod
    def _known_losses(cls, weights: dict[str, float]) -> dict[str, float]:
        spelled = {name if ":" in name else name.lower().replace("_", "-"): weight for name, weight in weights.items()}
        spelled = {"gan" if name == "adversarial" else name: weight for name, weight in spelled.items()}
        for name in spelled:
            if not 0 <= spelled[name] < math.inf:
                raise ValueError(f"the weight of {name} should be 0 or more")
            if name not in LOSSES and ":" not in name:
                raise ValueError(
                    f"there is no loss {name}.{suggest(name, LOSSES)} Use {', '.join(LOSSES)} or MODULE:NAME"
                )
        if weights and not any(weights.values()):
            raise ValueError("all weights are 0")
        return spelled


class ImageRecipe(PhasedRecipe):
    """For a network that takes single images, and `data.load_images`."""

    EXAMPLE = "input.png restored.png"
    WATCHED = "loss"


class ClipRecipe(PhasedRecipe, VideoRecipe):  # type: ignore[misc]  # it has the former's optimisers
    """For `ClipRestoration`, which makes one update from whole clips, and `data.load_clips`."""

    EXAMPLE = "input.mp4 restored.mp4"
    PHASE_KEYS = ("patch", "batch", "lr", "frames")

    frames: ClipLength = 7
    """frames a clip, in every phase"""
    phases: tuple[ClipPhase, ...] = ()
    """stages in order, as YAML: '[{length: 500, patch: 64, batch: 8, frames: 5, freeze: [flow]}, ...]'"""
    camera: Annotated[Camera, Mark.TASK] = Camera()
    darken: float = Field(default=0, ge=0, le=1)
    """the share of ground-truth clips that are made up to 5 times darker before they are degraded, as in low light"""
    monochrome: float = Field(default=0, ge=0, le=1)
    """the share of ground-truth clips that are made black and white, so that the model does not tint old films"""

    @property
    def shapes(self) -> list[Shape]:
        lengths = [phase.frames or self.frames for phase in self.phases] or [self.frames]
        return [shape._replace(frames=frames) for shape, frames in zip(super().shapes, lengths, strict=True)]

    @property
    def training_pixels(self) -> float:
        return (self.steps or 0) * fmean(shape.batch * shape.patch**2 * (shape.frames or 1) for shape in self.shapes)
