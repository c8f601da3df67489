"""One video's frames as images. Those that are written take their names only once all are there."""

from collections.abc import Sequence
from pathlib import Path

from acutance.errors import UserError, listed
from acutance.media.images.decoded_image import DecodedImage
from acutance.media.images.image_reader import image_size
from acutance.media.images.image_writer import write_image
from acutance.media.outputs.output_lock import OutputLock
from acutance.media.pixels import ImageArray


def require_one_size(frames: Sequence[Path], source: Path, remedy: str) -> None:
    height, width = image_size(frames[0])
    sizes = ((path, image_size(path)) for path in frames)
    if others := [f"{path.name} is {size[1]}x{size[0]}" for path, size in sizes if size != (height, width)]:
        raise UserError(
            f"{source} is taken as one video of {width}x{height}, but these frames have another size. "
            f"{remedy}:{listed(others, most=5)}"
        )


class FrameFolder:
    def __init__(self, outputs: Sequence[Path], lock: OutputLock, span: range | None = None) -> None:
        self._outputs, self._lock = outputs, lock
        span = range(len(outputs)) if span is None else span
        self.done = next((index for index in span if not self._is_whole(index)), span.stop)
        """The first frame of the span that no earlier try has left."""

    def add(self, index: int, image: DecodedImage | ImageArray) -> None:
        write_image(image, self._hidden(index))

    def finish(self, keep_existing: bool = False) -> None:
        for index, path in enumerate(self._outputs):
            if self._hidden(index).exists() and not (keep_existing and path.exists()):
                self._lock.results.note(self._hidden(index), path)
                self._hidden(index).replace(path)

    def _hidden(self, index: int) -> Path:
        return self._lock.folder / f"{index}{self._outputs[index].suffix}"

    def _is_whole(self, index: int) -> bool:
        """A power cut leaves empty files."""
        hidden = self._hidden(index)
        return hidden.stat().st_size > 0 if hidden.exists() else self._lock.results.is_current(self._outputs[index])
