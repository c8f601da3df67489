"""A trained model, for use from Python."""

from collections import deque
from collections.abc import Iterable, Iterator
from os import PathLike, fspath
from typing import Any, Literal, TypeVar, overload

from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from acutance.command_line import user_path
from acutance.engine.hardware import choose_device
from acutance.errors import UserError
from acutance.inference.arrays import Converter, from_python, is_batch, restacked
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.inference.tiling import Tiling
from acutance.media.decoded_image import DecodedImage
from acutance.models.checkpoint_folder import chosen_file
from acutance.models.loading import load_model
from acutance.models.network import RestorationNetwork

Frame = TypeVar("Frame", NDArray[Any], Tensor, Image.Image)


class Model:
    """What `acutance.load` gives. `network` is the `nn.Module` inside."""

    def __init__(
        self,
        network: RestorationNetwork,
        precision: str,
        tiling: Tiling,
        compile: bool = False,
        self_ensemble: bool = False,
    ) -> None:
        self.network, self._tiler = network, Tiler(network, precision, tiling, self_ensemble=self_ensemble)
        if compile:
            self._tiler.compile(required=True)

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
        if is_batch(source):
            return restacked(self._stream(source, scene_cuts), source)
        if hasattr(source, "shape") or isinstance(source, Image.Image):
            return next(self._stream([source], scene_cuts))
        if isinstance(source, str | bytes | PathLike) or not isinstance(source, Iterable):
            raise TypeError(
                f"restore takes an array, a tensor, a Pillow image or an iterable of them, not a "
                f"{type(source).__name__}. For files, use the command `acutance restore`."
            )
        results = self._stream(source, scene_cuts)
        return list(results) if isinstance(source, list) else tuple(results) if isinstance(source, tuple) else results

    def _stream(self, frames: Iterable[Any], scene_cuts: bool) -> Iterator[Any]:
        restorer, converters = Restorer(self._tiler, scene_cuts=scene_cuts), deque[Converter]()

        def images() -> Iterator[DecodedImage]:
            for index, frame in enumerate(frames):
                image, back = from_python(frame)
                restorer.require_fit(image, f"Frame {index}" if index else "The image")
                converters.append(back)
                yield image

        for _, result in restorer.restore(images()):
            yield converters.popleft()(result)


def load(
    model: str | PathLike[str],
    *,
    checkpoint: Literal["best", "last"] | int | None = None,
    network: str | type[nn.Module] | None = None,
    device: Any = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    memory: float | None = None,
    tile: int | None = None,
    overlap: int | None = None,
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
    if pixel_range not in (None, 255, 1):
        raise UserError(f"pixel_range is {pixel_range!r}, but must be 255 or 1.")
    tiling, where = Tiling(tile, overlap, memory), choose_device(str(device))
    loaded = load_model(
        chosen_file(user_path(fspath(model)), checkpoint), network, radius=radius, pixel_range=pixel_range
    )
    return Model(loaded.to(where), precision, tiling, compile, self_ensemble)
