"""One video or photograph of a data set."""

from dataclasses import dataclass

from acutance.data.frames import Frames


@dataclass(frozen=True)
class Scene:
    name: str
    sharp: Frames
    blurred: Frames | None = None
    """None where the blur is to be simulated."""
    part: range | None = None
    """The frames to use, if not all."""

    @property
    def span(self) -> range:
        return self.part or range(len(self.sharp))

    @property
    def is_photograph(self) -> bool:
        return self.blurred is None and len(self.sharp) == 1


def summarise(scenes: list[Scene]) -> str:
    """Such as "3 videos (300 frames) and 1 photograph"."""
    videos = [scene for scene in scenes if not scene.is_photograph]
    photographs = len(scenes) - len(videos)
    frames = sum(len(video.span) for video in videos)
    parts = [f"{_some(len(videos), 'video')} ({_some(frames, 'frame')})"] if videos else []
    return " and ".join([*parts, _some(photographs, "photograph")] if photographs else parts)


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
