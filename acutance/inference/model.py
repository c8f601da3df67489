"""A trained model, for use from Python, and how a name, a path or such a model becomes a network."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from acutance.console import say
from acutance.engine.hardware import choose_device
from acutance.errors import UserError
from acutance.inference.arrays import Converter, from_python, is_batch, restacked
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.media.images.decoded_image import DecodedImage
from acutance.models.checkpoint_folder import chosen_file
from acutance.models.files import model_file, step_of_model
from acutance.models.loading import load_network, restoring
from acutance.models.named import RUN_MODELS
from acutance.models.network import Network, RestorationNetwork
from acutance.options.groups import ModelChoice, NetworkSettings, Precision
from acutance.options.inference import LoadOptions
from acutance.values import user_path

Frame = TypeVar("Frame", NDArray[Any], Tensor, Image.Image)
_SETTINGS = ("device", "precision", "memory", "tile", "overlap", "chunk", "compile", "self_ensemble")


class Model:
    """What `acutance.load` gives. `network` is the `nn.Module` inside."""

    def __init__(self, name: str, file: Path, network: Network, options: LoadOptions) -> None:
        self.name, self.file, self.network = name, file.absolute(), network
        self.settings = {name: getattr(options, name) for name in _SETTINGS if options.changed(name)}
        """Those of `load` that are not the defaults. They also hold where a function such as `evaluate` runs it."""
        self._tiler = None
        if isinstance(network, RestorationNetwork):
            self._tiler = Tiler(network, options.precision, options, self_ensemble=options.self_ensemble)
            if options.compile:
                self._tiler.compile()

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"acutance.load({self.name!r})"

    def copy_of_network(self) -> Network:
        """For work that moves, adjusts or compiles it."""
        return deepcopy(self.network).cpu().eval()

    @overload
    def restore(self, source: Frame, *, scene_cuts: bool = True) -> Frame: ...

    @overload
    def restore(self, source: list[Frame], *, scene_cuts: bool = True) -> list[Frame]: ...

    @overload
    def restore(self, source: Iterable[Frame], *, scene_cuts: bool = True) -> Iterable[Frame]: ...

    def restore(self, source: Any, *, scene_cuts: bool = True) -> Any:
        """One image, a stack of them, or an iterable of frames, to the same kind, type and device.

        An array is (height, width) or (height, width, channels), and a tensor (channels, height, width). A stack has
        one more axis in front. Channels are grey or RGB, with or without alpha. Values are uint8, uint16, or floats in
        0..1. A list or a tuple comes back as one. Any other iterable gives an iterator, which holds only a few frames.

        To a video model, a stack or an iterable is one video, whose state restarts at `scene_cuts`.
        """
        if self._tiler is None:
            raise UserError(f"{self.name} is a codec, and restores nothing. Give it to acutance.compress.")
        if is_batch(source):
            return restacked(self._stream(source, scene_cuts), source)
        if hasattr(source, "shape") or isinstance(source, Image.Image):
            return next(self._stream([source], scene_cuts))
        if isinstance(source, str | bytes | PathLike) or not isinstance(source, Iterable):
            raise TypeError(
                f"restore takes an array, a tensor, a Pillow image or an iterable of them, not a "
                f"{type(source).__name__}. For files, use acutance.restore."
            )
        results = self._stream(source, scene_cuts)
        return list(results) if isinstance(source, list) else tuple(results) if isinstance(source, tuple) else results

    def _stream(self, frames: Iterable[Any], scene_cuts: bool) -> Iterator[Any]:
        assert self._tiler is not None
        restorer, converters = Restorer(self._tiler, scene_cuts=scene_cuts), deque[Converter]()

        def images() -> Iterator[DecodedImage]:
            for index, frame in enumerate(frames):
                image, back = from_python(frame)
                restorer.require_fit(image, f"Frame {index}" if index else "The image")
                converters.append(back)
                yield image

        for _, result in restorer.restore(images()):
            yield converters.popleft()(result)


ModelSource = Path | Model
"""The name of a pretrained model is a `Path` too."""


def load(
    model: str | PathLike[str],
    *,
    checkpoint: Literal["best", "last"] | int | None = None,
    network: str | type[nn.Module] | None = None,
    device: Any = "auto",
    precision: Precision = "auto",
    memory: float | None = None,
    tile: int | None = None,
    overlap: int | None = None,
    chunk: int | None = None,
    radius: int | None = None,
    pixel_range: Literal[255, 1] | None = None,
    compile: bool = False,
    self_ensemble: bool = False,
) -> Model:
    """A named model, a run folder (its best), a model file, or any checkpoint. No code in the file is run.

    The arguments are the flags of `acutance restore`. `memory` is in gigabytes. `network` names a class that has not
    been imported, or is a plain module's class. A file or a setting that cannot be used raises `UserError`.

    Example:
        sharp = acutance.load("deblur-video").restore(blurred_frames)
    """
    options = LoadOptions(
        checkpoint=checkpoint,
        network=network,
        device=device,
        precision=precision,
        memory=memory,
        tile=tile,
        overlap=overlap,
        chunk=chunk,
        radius=radius,
        pixel_range=pixel_range,
        compile=compile or None,
        self_ensemble=self_ensemble,
    )
    path, where = user_path(model), choose_device(options.device)
    return Model(str(path), file_of(path, options.checkpoint), network_of(path, options).to(where), options)


def file_of(model: ModelSource, checkpoint: str | int | None) -> Path:
    """A named model is downloaded if it is not here yet."""
    return model.file if isinstance(model, Model) else model_file(chosen_file(model, checkpoint))


def network_of(model: ModelSource, options: ModelChoice) -> Network:
    """Of any kind, on the CPU. It is the caller's to change, even where `model` is a loaded one."""
    if isinstance(model, Model):
        if flags := options.changed("checkpoint", "network"):
            raise UserError(f"{flags[0].lstrip('-')} chooses what is loaded. Give it to acutance.load.")
        network = model.copy_of_network()
    else:
        if options.checkpoint is None and _never_improved(model):
            say(f"Note: the best model of {model} is that of step 0. --checkpoint last takes the trained one.")
        network = load_network(chosen_file(model, options.checkpoint), options.network)
    for setting in NetworkSettings.declared():
        if (value := getattr(options, setting)) is not None:
            network.adjust(setting, value)
    return network


def restoration_network_of(model: ModelSource, options: ModelChoice) -> RestorationNetwork:
    return restoring(network_of(model, options), Path(str(model)))


def chain_of(models: Sequence[ModelSource], options: ModelChoice) -> list[RestorationNetwork]:
    """The options that choose or adjust a model are for the first."""
    return [restoration_network_of(one, ModelChoice() if place else options) for place, one in enumerate(models)]


def _never_improved(run: Path) -> bool:
    best, last = (run / name for name in RUN_MODELS)
    return step_of_model(best) == 0 and bool(step_of_model(last))
