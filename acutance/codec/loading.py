"""The codec that `compress` or `decompress` is given."""

from pathlib import Path

from acutance.codec.network import Codec
from acutance.engine.hardware import choose_device
from acutance.engine.heap import grow_on_huge_pages, keep_freed_memory
from acutance.errors import UserError
from acutance.inference.model import Model, ModelSource, file_of, network_of
from acutance.models.loading import read_model
from acutance.models.named import pending_download
from acutance.options.codec import CodecOptions
from acutance.options.groups import ModelChoice

LESS_MEMORY = "The codec takes whole frames. Scale the video down, or use another --device or a machine with more."
_NAME_A_CODEC = "Name codec-v1, or a model of acutance train hytip."


def codec_from(model: ModelSource, options: CodecOptions) -> tuple[Codec, Path]:
    """The codec, ready to run on its device, and the file that it came from."""
    if isinstance(model, Path) and (named := pending_download(model)):
        raise UserError(f"{named.name} is for {named.task}, and is not a codec. {_NAME_A_CODEC}")
    device, file = choose_device(options.device), file_of(model, options.checkpoint)
    keep_freed_memory()
    grow_on_huge_pages(2**29)
    if isinstance(model, Model):
        network = network_of(model, ModelChoice(checkpoint=options.checkpoint))
        return _as_codec(network, model, network.architecture).to(device), file
    return load_codec(file).to(device), file


def load_codec(source: Path) -> Codec:
    stored = read_model(source)
    return _as_codec(stored.kind and stored.build(), source, stored.architecture or "network of another program")


def _as_codec(network: object, source: ModelSource, architecture: str) -> Codec:
    if not isinstance(network, Codec):
        raise UserError(f"{source} holds a {architecture}, not a codec. {_NAME_A_CODEC}")
    return network
