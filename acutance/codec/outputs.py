"""Where decoded frames go: pictures, a video, Y4M or raw YUV. Nothing takes its name before the last frame."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from acutance.codec.container import Header
from acutance.data.walk import walk
from acutance.errors import UserError
from acutance.files import whole_file
from acutance.media.colour import BT601, MATRIX_NAMES, UNSPECIFIED, Colour
from acutance.media.encoders import COMPRESSED_SUFFIXES
from acutance.media.output_files import frame_file, frames_after, require_free, require_no_input
from acutance.media.picture_writer import write_picture
from acutance.media.pictures import PICTURE_SUFFIXES
from acutance.media.pixels import Pixels
from acutance.media.raw_video import RAW_SUFFIXES, raw_bytes, y4m_header
from acutance.media.video_writer import video_sink
from acutance.media.yuv import to_yuv

Sink = Callable[[Pixels], object]
_Y4M = ".y4m"
_YUV_SUFFIXES = (*COMPRESSED_SUFFIXES, _Y4M, *RAW_SUFFIXES)


@dataclass(frozen=True)
class Output:
    path: Path
    suffix: str
    """Of the file, or of a folder's pictures."""
    is_folder: bool
    header: Header
    frames: int

    def files(self) -> Iterable[Path]:
        if not self.is_folder:
            return [self.path]
        return (frame_file(self.path, index, self.suffix) for index in range(self.frames))

    def notes(self) -> list[str]:
        """What a user has to be told of this output. Ask before it is written."""
        colour = self.header.colour
        if later := list(self.leftovers()):
            return [f"{later[0]} to {later[-1].name}, the end of a longer video, are removed."]
        if self.suffix in RAW_SUFFIXES:
            layout = (
                f"{self.header.width}x{self.header.height} yuv420p at {float(self.header.rate):.5g} frames a second"
            )
            return [f"{self.path} has no header. It holds {layout}, in {colour}."]
        if self.suffix == _Y4M and MATRIX_NAMES.get(colour.matrix) not in (None, MATRIX_NAMES[BT601]):
            return [f"{self.path} is in {colour}. Y4M cannot name a matrix, so tell it to whatever reads the file."]
        if self.suffix == ".webm" and self.header.aspect != 1:
            return [f"{self.path} is written without the pixel aspect {self.header.aspect}. An .mp4 or .mkv keeps it."]
        return []

    def open(self) -> AbstractContextManager[Sink]:
        header = self.header
        if self.suffix in COMPRESSED_SUFFIXES:
            return video_sink(self.path, (header.height, header.width), header.rate, header.colour, header.aspect)
        return self._pictures() if self.suffix in PICTURE_SUFFIXES else self._uncompressed(header.colour)

    @contextmanager
    def _uncompressed(self, colour: Colour) -> Iterator[Sink]:
        header, marker = self.header, b"FRAME\n" if self.suffix == _Y4M else b""
        with whole_file(self.path) as partial, partial.open("wb") as file:
            if marker:
                file.write(y4m_header((header.height, header.width), header.rate, colour, header.aspect))
            yield lambda pixels: file.write(marker + raw_bytes(to_yuv(pixels, colour)))

    @contextmanager
    def _pictures(self) -> Iterator[Sink]:
        # Inside the folder if it exists, since it may be another disk than its parent.
        beside = self.path if self.path.is_dir() else self.path.parent
        beside.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=beside) as waiting:
            names = (path.name for path in self.files())
            yield lambda pixels: write_picture(pixels, Path(waiting, next(names)))
            if self.is_folder:
                self.path.mkdir(exist_ok=True)
            for path in self.files():
                Path(waiting, path.name).replace(path)
        for path in self.leftovers():
            path.unlink()

    def leftovers(self) -> Iterable[Path]:
        return frames_after(self.path, self.frames, self.suffix) if self.is_folder else []


def plan_output(
    destination: str, picture_suffix: str, header: Header, frames: int, inputs: Iterable[Path], overwrite: bool
) -> Output:
    """`destination` is as typed, since a final slash asks for a folder."""
    path = Path(destination)
    suffix = "" if path.is_dir() or destination.endswith("/") else path.suffix.lower()
    if suffix and suffix not in (*_YUV_SUFFIXES, *PICTURE_SUFFIXES):
        known = " ".join((*_YUV_SUFFIXES, *PICTURE_SUFFIXES))
        raise UserError(f"{path}: cannot write {suffix} files. Use one of {known}, or end a folder in /.")
    if suffix in PICTURE_SUFFIXES and frames > 1:
        raise UserError(f"{frames} frames do not fit in {path}. Name a video, or a folder with no suffix.")
    if suffix in _YUV_SUFFIXES and header.colour.matrix not in (*MATRIX_NAMES, UNSPECIFIED):
        raise UserError(f"{path} cannot be written in {header.colour}. Name a folder, to get RGB pictures.")
    protected = {file.resolve() for file in inputs}
    require_no_input(path, protected)
    if not suffix and path.is_file():
        raise UserError(f"{path} is a file, and a name with no suffix asks for a folder. Choose another output.")
    output = Output(path, suffix or picture_suffix, not suffix, header, frames)
    require_free(output.files(), protected, overwrite)
    require_free(output.leftovers(), protected, overwrite)
    if path.is_dir() and not overwrite and (others := next(walk(path)).pictures):
        raise UserError(
            f"{path} holds pictures, such as {others[0].name}, which would pass for frames of this video. Choose "
            "another folder, or add --overwrite to write beside them."
        )
    return output
