"""Restoring frames as they come, in constant memory. Commands and `acutance.load` all come through here."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from acutance.data.videos import windows
from acutance.engine.replicas import device_of
from acutance.errors import UserError
from acutance.inference.tiler import Tiler
from acutance.inference.tiling import Tiling
from acutance.media.cuts import scenes
from acutance.media.picture import Picture
from acutance.media.pixels import Levels
from acutance.networks import RestorationNetwork


class Restorer:
    def __init__(self, tiler: Tiler, *, scene_cuts: bool = True, stills: bool = False) -> None:
        """With `stills`, each frame stands alone even to a video model."""
        self.network, self._tiler, self._scene_cuts = tiler.network, tiler, scene_cuts
        self.takes_video = not stills and (self.network.window > 1 or tiler.is_recurrent)
        self.restarts = 0
        """How often a new scene has begun within a video."""

    def require_fit(self, picture: Picture, name: object) -> None:
        levels = picture.levels
        if self.network.channels == 1 and not picture.is_grey and (levels[..., 1:] != levels[..., :1]).any():
            raise UserError(
                f"{name} is in colour, and this model takes grey pictures. Use a colour model, or convert the input "
                "to grey."
            )

    def restore(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, Picture]]:
        """Each picture with its result, which has its type and channels. Check them with `require_fit` first."""
        waiting: deque[Picture] = deque()

        def levels() -> Iterator[Levels]:
            for picture in pictures:
                waiting.append(picture)
                yield picture.levels

        for result in self.restore_levels(levels()):
            picture = waiting.popleft()
            yield picture, picture.with_levels(result)

    def restore_levels(self, frames: Iterable[Levels]) -> Iterator[Levels]:
        """Neither the window nor the state reaches across a scene cut, or a change of size or type."""
        if not self.takes_video:
            for levels in frames:
                yield from self._restore_scene([levels])
            return
        for number, scene in enumerate(scenes(frames, lambda levels: levels, self._scene_cuts)):
            self.restarts += number > 0
            yield from self._restore_scene(scene)

    def _restore_scene(self, frames: Iterable[Levels]) -> Iterator[Levels]:
        device, size, grid = device_of(self.network), self.network.window, None
        on_device = (torch.tensor(np.ascontiguousarray(levels), device=device) for levels in frames)
        for window in windows(on_device, size):
            is_last = not self.takes_video or (size > 1 and window[size // 2] is window[-1])
            result, grid = self._tiler.restore(window, grid, window[0].dtype, torch.device("cpu"), is_last)
            yield result.numpy()


def restore_frames(network: RestorationNetwork, frames: Iterable[Levels], precision: str) -> Iterator[Levels]:
    """One video's frames in, as many out."""
    return Restorer(Tiler(network, precision, Tiling())).restore_levels(frames)
