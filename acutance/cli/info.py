"""acutance info PATH"""

from argparse import Namespace
from pathlib import Path

from acutance.cli.flags import system_hooks
from acutance.console import say
from acutance.data.layouts.finding import BUILT_IN, DataSet, find_data
from acutance.data.layouts.list_file import LIST_SUFFIXES
from acutance.data.layouts.septuplets import find_septuplets
from acutance.data.layouts.videos import find_videos, holds_raw_video
from acutance.data.scene import summarise
from acutance.errors import UserError
from acutance.files import natural_order
from acutance.media.kinds import is_media
from acutance.media.walk import MEDIA_SUFFIXES
from acutance.models.adapter import call_of
from acutance.models.community import CommunityNetwork
from acutance.models.cost import count_parameters
from acutance.models.files import model_file
from acutance.models.loading import load_network, read_model
from acutance.models.named import named_model, offer_names
from acutance.training.folder import RunFolder
from acutance.training.report import describe_run


def run(flags: Namespace) -> None:
    path: Path = flags.path
    if named_model(path):
        lines = _model(path, flags.network)
    elif not path.exists() and str(path) != BUILT_IN:
        remedy = f"Name a model, a run folder, an .acv file or a dataset.{offer_names(path)}"
        raise UserError(f"{path} does not exist. {remedy}")
    elif known := [line for describe in system_hooks("describe_file") for line in describe(path)]:
        lines = known
    elif (
        path.is_file()
        and path.suffix.lower() not in (*MEDIA_SUFFIXES, *filter(None, LIST_SUFFIXES))
        and not is_media(path)
    ):
        lines = _model(path, flags.network)
    elif RunFolder(path).holds_a_run():
        summary = RunFolder(path).read_summary()
        checkpoints = sorted((file.name for file in (path / "checkpoints").glob("[!.]*.pt")), key=natural_order)
        lines = [f"Run: {path}", "Its summary.json is missing or damaged. The command that trains it makes it again."]
        if summary is not None:
            lines = [f"Run: {path} ({summary['experiment']})", *describe_run(summary)]
        lines += (
            [f"Checkpoints: {', '.join(checkpoints)}", *_model(model_file(path), flags.network)] if checkpoints else []
        )
    else:
        lines = _data_set(path, flags)
    say(*lines, result=True)


def _model(path: Path, name: str | None) -> list[str]:
    stored = None if name else read_model(path)
    if stored and stored.architecture and stored.kind is None:
        shape = f", scale {stored.scale}, channels {stored.channels}" if stored.scale else ""
        return [
            f"Model: {stored.path}",
            f"Architecture: {call_of(stored.architecture, stored.config)}{shape}",
            f"Stored values: {sum(tensor.numel() for tensor in stored.tensors.values()):,}",
            "Nothing was imported. For its parameters and compute, if you trust that code, "
            f"add --network {stored.architecture}",
        ]
    network = stored.build() if stored else load_network(path, name)
    sizes = ", ".join(f"{key} {value}" for key, value in network.description()["config"].items())
    return [
        f"Model: {path}",
        f"Architecture: {network.architecture} ({sizes})",
        *([f"Arguments: {network.arguments}"] if isinstance(network, CommunityNetwork) else []),
        f"Parameters: {count_parameters(network):,}",
        f"Compute: {network.describe_cost()}",
        *(line for describe in system_hooks("describe_network") for line in describe(network)),
    ]


def _find(path: Path, flags: Namespace) -> DataSet:
    try:
        return find_septuplets(path) or find_data(
            str(path), inputs=flags.inputs, folders=flags.folders, scale=None, simulated="to be degraded on the fly"
        )
    except UserError:
        # Only the codec reads raw YUV.
        if not holds_raw_video(path):
            raise
        return find_videos(str(path))


def _data_set(path: Path, flags: Namespace) -> list[str]:
    data = _find(path, flags)
    lines = [f"Dataset: {path} ({data.layout})"]
    for split, scenes in data.splits.items():
        sizes = sorted({scene.target.size for scene in scenes}, key=lambda size: size[0] * size[1])
        extremes = dict.fromkeys(f"{width}x{height}" for height, width in (sizes[0], sizes[-1]))
        lines.append(f"{split}: {summarise(scenes)}, {' to '.join(extremes)}")
    return lines
