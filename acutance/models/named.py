"""The pretrained models that come with the package, and how a name finds one. This needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from acutance.console import say_once
from acutance.errors import suggest

RUN_MODELS = ("best.safetensors", "last.safetensors")


@dataclass(frozen=True)
class NamedModel:
    name: str
    task: str
    licence: str

    @property
    def file(self) -> Path:
        return Path(__file__).parents[1] / "pretrained" / f"{self.name}.safetensors"


NAMED_MODELS = {model.name: model for model in [NamedModel("deblur-video", "video deblurring", "CC BY 4.0")]}


def named_model(source: Path | str) -> NamedModel | None:
    """None for any other path, and where the user has a model file or a run folder of that name."""
    if (model := NAMED_MODELS.get(str(source))) is None:
        return None
    path = Path(source)
    if path.is_file() or any((path / name).is_file() for name in RUN_MODELS):
        say_once(f"Note: {source} means your own {path.resolve()} here, and not the bundled model of that name.")
        return None
    return model


def offer_names(source: Path) -> str:
    """For the end of a message, where what does not exist may have been meant as a name."""
    if source.suffix or source.absolute().parent != Path.cwd():
        return ""
    return f"{suggest(source.name, NAMED_MODELS)} The named models: {', '.join(NAMED_MODELS)}."
