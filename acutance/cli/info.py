"""acutance info PATH"""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from acutance.cli.coded_file import describe_coded
from acutance.codec.container import SUFFIX, AcvFile
from acutance.codec.stream import fingerprint
from acutance.codec.videos import find_videos, holds_raw_video
from acutance.console import say
from acutance.data.layouts import BUILT_IN, DataSet, find_data
from acutance.data.list_file import LIST_SUFFIXES
from acutance.data.scene import summarise
from acutance.data.septuplets import find_septuplets
from acutance.data.walk import MEDIA_SUFFIXES
from acutance.errors import UserError
from acutance.files import natural_order
from acutance.media.kinds import is_media
from acutance.named_models import named_model, offer_names
from acutance.networks import HyTIP
from acutance.networks.base import count_macs, count_parameters
from acutance.networks.hytip.cost import describe_macs
from acutance.networks.own import OwnNetwork, call_of
from acutance.networks.trial import count_own_macs
from acutance.own_weights import OwnWeights
from acutance.runs.folder import RunFolder
from acutance.runs.report import describe_run
from acutance.weights import load_network, load_unless_own, model_file


def run(flags: Namespace) -> None:
    path: Path = flags.path
    if named_model(path):
        lines = _model(path, flags.network)
    elif not path.exists() and str(path) != BUILT_IN:
        remedy = f"Name a model, a run folder, an .acv file or a data set.{offer_names(path)}"
        raise UserError(f"{path} does not exist. {remedy}")
    elif path.is_file() and path.suffix.lower() == SUFFIX:
        lines = _coded(path)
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


def _model(path: Path, own_class: str | None) -> list[str]:
    network = load_unless_own(path) if own_class is None else load_network(path, own_class)
    if isinstance(network, OwnWeights):
        return _without_importing(network)
    sizes = ", ".join(f"{key} {value}" for key, value in network.config.items())
    if isinstance(network, HyTIP):
        rest = [f"Compute: {describe_macs(network)}", f"Fingerprint: {fingerprint(network).hex()}"]
    elif isinstance(network, OwnNetwork):
        shape = ", ".join(f"{key} {getattr(network, key)}" for key in ("scale", "channels", "window", "multiple"))
        sizes = f"{call_of(network.import_path, network.arguments)}, {shape}"
        rest = [f"Compute: {count_own_macs(network, 720, 1280) / 1e9:,.1f} GMAC for a 1280x720 input"]
    else:
        rest = [f"Compute: {count_macs(network, 720, 1280) / 1e9:,.1f} GMAC for a 1280x720 input"]
    return [
        f"Model: {path}",
        f"Architecture: {network.architecture} ({sizes})",
        f"Parameters: {count_parameters(network):,}",
        *rest,
    ]


def _without_importing(weights: OwnWeights) -> list[str]:
    name = weights.import_path or "MODULE:CLASS"
    shape = f", scale {weights.scale}, channels {weights.channels}" if weights.scale else ""
    return [
        f"Model: {weights.path}",
        f"Architecture: {OwnNetwork.architecture} ({call_of(name, weights.arguments)}{shape})",
        f"Stored values: {sum(tensor.numel() for tensor in weights.tensors.values()):,}",
        f"Nothing was imported. For its parameters and compute, if you trust that code, add --network {name}",
    ]


def _coded(path: Path) -> list[str]:
    file = AcvFile(path)
    kinds = Counter((unit.intra, unit.quality) for unit in file.units())
    intra = sum(count for (is_intra, _), count in kinds.items() if is_intra)
    colour = file.header.colour
    return [
        f"Compressed video: {path}",
        *describe_coded(path, file.header, file.frames, intra),
        f"Quality: {', '.join(map(str, sorted({quality for _, quality in kinds})))}",
        f"H.273 codes: matrix {colour.matrix}, primaries {colour.primaries}, transfer {colour.transfer}",
        f"Fingerprint of its model: {file.header.fingerprint.hex()}",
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
    lines = [f"Data set: {path} ({data.layout})"]
    for split, scenes in data.splits.items():
        sizes = sorted({scene.sharp.size for scene in scenes}, key=lambda size: size[0] * size[1])
        extremes = dict.fromkeys(f"{width}x{height}" for height, width in (sizes[0], sizes[-1]))
        lines.append(f"{split}: {summarise(scenes)}, {' to '.join(extremes)}")
    return lines
