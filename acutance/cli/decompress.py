"""acutance decompress MODEL IN.acv OUTPUT"""

from argparse import Namespace
from contextlib import closing
from dataclasses import replace

from acutance.codec.container import SUFFIX, AcvFile
from acutance.console import Progress, say
from acutance.errors import UserError


def run(flags: Namespace) -> None:
    if flags.model.suffix.lower() == SUFFIX:
        raise UserError(f"{flags.model} is no model. The order is: acutance decompress MODEL IN{SUFFIX} OUTPUT")
    _decompress(AcvFile(flags.input), flags)


def _decompress(file: AcvFile, flags: Namespace) -> None:
    # Imported here, so that a damaged file is refused without waiting for torch.
    from acutance.cli.codec_model import codec_from
    from acutance.codec.outputs import plan_output
    from acutance.codec.stream import decode

    codec, model = codec_from(flags)
    pictures = decode(codec, file)
    header = replace(file.header, rate=flags.fps or file.header.rate)
    output = plan_output(flags.output, f".{flags.format}", header, file.frames, [model, flags.input], flags.overwrite)
    notes = output.notes()
    with closing(Progress("decompressing", file.frames, "frame")) as progress, output.open() as show:
        for pixels in pictures:
            show(pixels)
            progress.advance()
    frames = f"{file.frames:,} frame{'s' * (file.frames != 1)} of {header.width}x{header.height}"
    say("\n".join([f"Wrote {flags.output}: {frames}", *notes]))
