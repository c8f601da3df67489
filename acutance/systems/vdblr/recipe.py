"""The settings of video deblurring."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from acutance.recipes.network import NetworkSettings
from acutance.recipes.patches import VideoRecipe
from acutance.recipes.shake import CameraSpeeds

Share = Annotated[float, Field(ge=0, le=1)]


class Network(NetworkSettings):
    units: int = Field(default=2, ge=1, le=64)
    """multi-task units"""
    width: int = Field(default=26, ge=1, le=1024)
    """channels at full size"""
    blocks: int = Field(default=8, ge=0, le=64)
    """residual blocks a unit"""
    radius: int = Field(default=10, ge=0, le=32)
    """the largest motion searched for, in cells of 4 pixels"""
    centre_input: bool = False
    """centre and scale the pixels that the first layers see, which the paper does not"""
    align: bool = False
    """align the window by optical flow, and blend it, which the paper does not"""


class Shake(CameraSpeeds):
    noise: float = Field(default=1, ge=0, le=255)
    """the most noise added in training, in levels of 255"""
    speed_skew: float = Field(default=1, ge=0.1, le=10)
    """1 draws speeds evenly from their range, and more prefers slow ones"""
    min_exposure: Share = 0.6
    """the least part of a frame's time for which the shutter is open"""
    max_exposure: Share = 1
    """the most"""
    gammas: tuple[Annotated[float, Field(ge=1, le=8)], ...] = Field(default=(1, 2.2), min_length=1)
    """tone curves, of which each clip draws one; 1 averages stored pixel values, and cameras have 2 to 5"""
    tremor: float = Field(default=0.7, ge=0.05, le=2)
    """the quickest shake, in cycles a frame"""
    drift: Share = 0
    """the most of the camera's speed that is a steady pan, and not shake"""
    rotation: Share = 0
    """the most that roll and zoom change the motion over 100 pixels, as a share of the speed"""
    depth: Share = 0
    """the same for parallax"""
    objects: Share = 0
    """the share of clips in which objects move in front"""
    still: Share = 0
    """the share of clips with a still camera"""
    sharp: Share = 0
    """the share of clips, of pairs too, whose input is sharp. They teach the network to leave sharp video alone"""
    compression: Share = 0
    """the share of clips whose input is compressed"""
    own_motion: bool = False
    """also blur sharp videos along their own motion"""

    @property
    def is_flat(self) -> bool:
        """Whether the camera only shakes over a flat scene."""
        return not any((self.drift, self.rotation, self.depth, self.objects, self.still, self.sharp, self.own_motion))

    @model_validator(mode="after")
    def _exposures_in_order(self) -> Self:
        if self.min_exposure > self.max_exposure:
            raise ValueError(
                f"min_exposure ({self.min_exposure:g}) must not be above max_exposure ({self.max_exposure:g})"
            )
        return self


class VdblrRecipe(VideoRecipe):
    """Train the MTU video deblurrer."""

    experiment = "vdblr"
    ARCHITECTURES = ("mtu",)
    WITHOUT_WEIGHTS = ("network.radius",)
    SHAPE_OPTIMIZERS = ("optimizer", "betas", "motion_loss")

    network: Network = Network()
    optimizer: Literal["adam", "soap"] = "adam"
    """the image optimiser; the motion optimiser is always Adam"""
    motion_lr_factor: float = Field(default=0.01, gt=0)
    """the motion optimiser's share of the learning rate"""
    loss: Literal["mse+l1", "log-mse"] = "mse+l1"
    """the paper's, or one that weighs each sample by its PSNR"""
    side_loss: bool = True
    """also train every unit but the last to deblur"""
    motion_loss: bool = True
    """train the motion estimate against a teacher's flow"""
    shake: Shake = Shake()

    @property
    def has_teacher(self) -> bool:
        """Only MTU has a motion estimate to teach."""
        return self.motion_loss and self.import_path is None

    @property
    def aligns(self) -> bool:
        return self.network.align and self.import_path is None

    @property
    def multiple(self) -> int:
        return 4
