"""What every network declares, so that training, model files, restoring and exporting share one path."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.errors import UserError
from acutance.media.pixels import peak_of, to_unit
from acutance.models.buffers import new_maps
from acutance.models.chunks import Chunking
from acutance.models.cost import count_macs
from acutance.models.planes import interleaved
from acutance.models.state_dicts import tensors_of
from acutance.models.strips import goes_in_strips
from acutance.registry import Registry, from_each_system

State = tuple[Tensor, ...]
Call = Callable[[Tensor, State | None], tuple[Tensor, State | None]]
NETWORKS = Registry[nn.Module]()


class Network(nn.Module):
    """A module that a model file can name and build again. Subclassing registers it."""

    architecture: str
    """Ours choose a short name. Any other class goes by its import path, MODULE:CLASS."""
    stored_as: str
    published_prefix: ClassVar[str] = ""
    """What `published_key` puts before every key."""
    published_parts: ClassVar[tuple[str, ...]] = ()
    """The keys under which the authors' checkpoints hold state dicts. With none, the file is one."""
    compile_from: ClassVar[Mapping[str, float]] = {}
    """The multiply-accumulates of a training run from which `torch.compile` pays, under `cuda` and `cpu`."""
    unsafe_precisions: tuple[str, ...] = ()
    """`auto` chooses fp32 in their place."""
    stored_step: int | None = None
    """Of the file that it was loaded from, which a run may have replaced since."""
    _given: dict[str, Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.stored_as = NETWORKS.register(cls, vars(cls).get("architecture"))
        cls.architecture = vars(cls).get("architecture", cls.stored_as)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        network = super().__new__(cls)
        keys = list(inspect.signature(cls.__init__).parameters.values())[1:]
        network._given = {key.name: value for key, value in zip(keys, args, strict=False)} | kwargs
        if cls.__init__.__module__.startswith("acutance."):
            # Our files hold every size, so that they do not depend on a release's defaults.
            network._given = {key.name: key.default for key in keys if key.default is not key.empty} | network._given
        return network

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values. Unless a class says otherwise, those that it was given."""
        return {key: list(value) if isinstance(value, tuple) else value for key, value in self._given.items()}

    def description(self) -> dict[str, Any]:
        """What a model file holds beside the weights."""
        nearest = next(kind for kind in type(self).__mro__ if vars(kind).keys() & {"config", "__init__"})
        # A parent's `config` is not what a subclass's own constructor takes.
        return {"architecture": self.stored_as, "config": self.config if "config" in vars(nearest) else self._given}

    def initialise(self, start: str) -> None:
        """For a recipe's `start`. `identity` calls `start_as_identity`, where there is one."""
        if start == "identity" and can_start_as_identity(self):
            with torch.no_grad():
                self.start_as_identity()

    def start_as_identity(self) -> None:
        """Change the initialisation so that the result is about the input. A short run learns more from there."""
        raise NotImplementedError

    def adjust(self, setting: str, value: Any) -> None:
        """Change what no weight depends on, for a flag such as `--radius`."""
        flag = f"--{setting.replace('_', '-')}"
        raise UserError(f"{flag} is not a setting of this model, which is a {self.architecture}. Leave it out.")

    def describe_cost(self) -> str:
        return "compute not counted"

    def published_tensors(self) -> dict[str, Tensor]:
        """The weights, in the layout of the authors' checkpoints."""
        return {self.published_key(key): value for key, value in tensors_of(self).items()}

    def compiled_parts(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, RepeatedBlock)] or [self]

    @classmethod
    def published_config(cls, tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
        """The sizes of the authors' checkpoint that holds `tensors`, or None if it is another network's."""
        return None

    @classmethod
    def published_obstacle(cls, tensors: Mapping[str, Tensor]) -> str | None:
        """Why a file that `published_config` knows cannot be used, to follow the file's name."""
        return None

    @classmethod
    def published_key(cls, key: str) -> str:
        """How the authors' checkpoints spell one of our state-dict keys."""
        return key

    @classmethod
    def published_spelling(cls, tensors: Mapping[str, Tensor]) -> Callable[[str], str]:
        """`published_key` for the file that holds `tensors`, where the authors have several layouts."""
        return cls.published_key

    @classmethod
    def published_degradation(cls) -> Any:
        """The description of what the authors trained on, where an experiment's default would undo their model."""
        return None


def built_in_networks() -> dict[str, type[Network]]:
    from_each_system("network")
    import_module("acutance.models.community")
    return {name: kind for name, kind in NETWORKS.items() if ":" not in name and issubclass(kind, Network)}


class RestorationNetwork(Network, ABC):
    """Maps `(window, state)` to `(frame, state)`. An image network has a window of one frame and no state."""

    window: int = 1
    """Frames seen at once. The middle one is restored."""
    multiple: int = 1
    """Height and width must be multiples of this. `restore` pads other sizes."""
    padding: str = "replicate"
    scale: int = 1
    channels: int = 3
    keeps_state: bool = False
    """With a window of one frame, it still takes video. For a user's class, its first call shows this."""
    needs_motion: bool = False
    """It hardly changes a single image."""
    tiles_badly: bool = False
    """It looks at the whole image, so tiles change its result. It is tiled only when memory forces that."""
    works_in_strips: bool = False
    """A CPU restores large images with it in little memory, as `strips.py` says."""
    trained_on: Any = None
    """The description of the degradation that it was validated on. `evaluate` repeats it.

    A run sets it, and a class may give that of its authors' checkpoints.
    """
    training_degradation: Any = None
    """The degradation of its training, as recipe keys and as steps. A run from `--init` goes on with it."""

    @property
    def takes_video(self) -> bool:
        return self.window > 1 or self.keeps_state

    @property
    def probed_frames(self) -> int:
        """How many frames to give it, to see whether it works and what it costs."""
        return self.window

    @abstractmethod
    def forward(self, window: Tensor, state: State | None = None) -> tuple[Tensor, State | None]:
        """`window` is (batch, frames, channels, height, width) in 0..1. The state is None on a first frame."""

    def run(self, frames: Tensor, state: State | None) -> tuple[Tensor, State | None]:
        """`forward`, called alike for every kind of network."""
        return self(frames, state)  # type: ignore[no-any-return]

    def chunking(self, length: int | None = None) -> Chunking:
        """How a video is cut up for it. `length` is that of `--chunk`, which only a clip network has a use for."""
        return Chunking.of_window(self.window)

    def restore_chunk(self, clip: Tensor, kept: range, state: State | None) -> tuple[Tensor, State | None]:
        """The results for the frames `kept` of a clip of any size, as a clip. Past its ends, their frames repeat."""
        reach, last, results = self.window // 2, clip.shape[1] - 1, []
        for time in kept:
            times = [min(max(time + offset, 0), last) for offset in range(-reach, reach + 1)]
            is_inside = reach <= time <= last - reach
            window = clip[:, times[0] : times[-1] + 1] if is_inside else torch.stack([clip[:, at] for at in times], 1)
            result, state = self.restore(window, state)
            results.append(result)
        return results[0][:, None] if len(results) == 1 else torch.stack(results, dim=1), state

    def restore_frames(
        self, frames: Sequence[Tensor], kept: range, state: State | None, put: Callable[[Tensor], None]
    ) -> State | None:
        """`restore_chunk` for frames of any type, (batch, channels, height, width). It hands the results to `put`.

        They come as clips, in order. A network that gives them one by one need not hold a whole chunk as floats.
        """
        results, state = self.restore_chunk(clip_of(frames), kept, state)
        put(results)
        return state

    def restore(
        self, window: Tensor, state: State | None = None, call: Call | None = None
    ) -> tuple[Tensor, State | None]:
        """`run`, or another `call`, for frames of any size."""
        (height, width), side = window.shape[-2:], awkward_side(self.multiple)
        try:
            return self.restore_padded(window, state, call)
        except (RuntimeError, ValueError):
            # Reflecting layers and instance norms fail on a few pixels, and no attribute tells of them.
            if is_exporting() or min(height, width) >= side:
                raise
        margins = (0, max(0, side - width), 0, max(0, side - height))
        padded = F.pad(window.flatten(0, 1), margins, mode="replicate").unflatten(0, window.shape[:2])
        frame, state = self.restore_padded(padded, state, call)
        return frame[..., : height * self.scale, : width * self.scale], state

    def restore_padded(
        self, window: Tensor, state: State | None = None, call: Call | None = None
    ) -> tuple[Tensor, State | None]:
        height, width = window.shape[-2:]
        below, right = -height % self.multiple, -width % self.multiple
        if is_exporting():
            window = _padded_without_branches(window, self.multiple, self.padding)
        elif below or right:
            # An image smaller than its padding has too little to reflect.
            mode = self.padding if below < height and right < width else "replicate"
            padded = F.pad(window.flatten(0, 1), (0, right, 0, below), mode=mode)
            window = padded.unflatten(0, window.shape[:2])
        frame, state = (call or self.run)(window, state)
        return frame[..., : height * self.scale, : width * self.scale], state

    def description(self) -> dict[str, Any]:
        training = {"training_degradation": self.training_degradation} if self.training_degradation else {}
        return super().description() | {"degradation": self.trained_on} | training

    def describe_cost(self) -> str:
        return f"{count_macs(self, 720, 1280) / 1e9:,.1f} GMAC for a 1280x720 input"


class ImageNetwork(RestorationNetwork):
    """The case of one frame and no state. It takes a plain batch of images too, and then returns one."""

    @abstractmethod
    def transform(self, images: Tensor) -> Tensor:
        """From (batch, channels, height, width) in 0..1 to the same, `scale` times as large."""

    def forward(self, window: Tensor, state: State | None = None) -> Any:
        return self.transform(window) if window.ndim == 4 else (self.transform(window[:, 0]), None)

    def restore_chunk(self, clip: Tensor, kept: range, state: State | None) -> tuple[Tensor, State | None]:
        """The frames go through as one batch, unless they train."""
        if len(kept) == 1 or torch.is_grad_enabled():
            return super().restore_chunk(clip, kept, state)
        results, _ = self.restore(clip[:, kept.start : kept.stop].flatten(0, 1)[:, None])
        return results.unflatten(0, (len(clip), len(kept))), None


class RepeatedBlock(nn.Module):
    """A part that a network has many of, and that is compiled on its own."""


def clip_of(frames: Sequence[Tensor]) -> Tensor:
    """As floats in 0..1, with each pixel in one piece."""
    if not goes_in_strips(frames[0]):
        return to_unit(torch.stack([frame.movedim(1, -1) for frame in frames], dim=1)).movedim(-1, 2)
    clip = new_maps((len(frames), *frames[0].shape[1:]), torch.float32, interleaved=True)
    for frame, place in zip(frames, clip, strict=True):
        place.copy_(frame[0])
    return clip[None].div_(peak_of(frames[0].dtype))


def padded_to(frame: Tensor, multiple: int) -> Tensor:
    """With its last row and column repeated. `F.pad` does not take all types."""
    for axis in (2, 3):
        if lacking := -frame.shape[axis] % multiple:
            frame = torch.cat((frame, *[frame.narrow(axis, -1, 1)] * lacking), dim=axis)
    return frame


def white_noise(sigma: float) -> dict[str, Any]:
    """For `trained_on`."""
    return {"name": "benchmark-noise", "arguments": {"sigmas": [sigma]}}


def camera_shake(speed: float) -> dict[str, Any]:
    return {"name": "camera_shake", "arguments": {"min_speed": speed, "max_speed": speed}}


def can_start_as_identity(module: nn.Module) -> bool:
    return getattr(type(module), "start_as_identity", None) not in (None, Network.start_as_identity)


def awkward_side(multiple: int) -> int:
    """An odd multiple, on which a network fails if it halves more often than it declares."""
    return (32 // multiple | 1) * multiple


def is_exporting() -> bool:
    """Whether one of torch's two exporters is recording this call, for images of any size."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()


def _padded_without_branches(window: Tensor, multiple: int, mode: str) -> Tensor:
    """The padding of `restore` as arithmetic on sizes, since a traced graph keeps only one side of an `if`."""
    if multiple == 1:
        return window
    height, width = window.shape[3:]
    # Written as a product, so that an exporter can tell that the network's halvings are exact.
    rows, columns = (torch.arange((size + multiple - 1) // multiple * multiple) for size in (height, width))
    fits = (rows.max() < 2 * height - 1) & (columns.max() < 2 * width - 1)
    for axis, size, places in ((3, height, rows), (4, width, columns)):
        sources, in_mode = places.clamp(max=size - 1), fits & (places >= size)
        if mode in ("reflect", "circular"):
            sources = torch.where(in_mode, 2 * sources - places if mode == "reflect" else places - size, sources)
        window = window.index_select(axis, sources)
        if mode == "constant":
            window = window.masked_fill(in_mode[:, None] if axis == 3 else in_mode, 0)
    return window


def require_sizes(**sizes: tuple[float, float, float]) -> None:
    """Each is (value, least, most). A model file's header must not be able to ask for a network without end."""
    for name, (value, least, most) in sizes.items():
        if not least <= value <= most:
            raise ValueError(f"{name} is {value}, but must be from {least} to {most}")


def channels_last(images: Tensor) -> Tensor:
    if is_exporting():
        # ONNX has no memory formats, and reasoning about strides of unknown sizes is slow.
        return images
    return interleaved(images)


def at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
