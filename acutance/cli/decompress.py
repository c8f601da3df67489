"""acutance decompress MODEL IN.acv OUTPUT"""

from argparse import Namespace
from contextlib import closing
from dataclasses import replace

from acutance.cli.codec_model import codec_from
from acutance.codec.container import AcvFile
from acutance.codec.outputs import plan_output
from acutance.codec.stream import decode
from acutance.console import Progress, say


def run(flags: Namespace) -> None:
    file = AcvFile(flags.input)
    codec, model = codec_from(flags)
    pictures = decode(codec, file)
    header = replace(file.header, rate=flags.fps or file.header.rate)
    output = plan_output(flags.output, f".{flags.format}", header, file.frames, [model, flags.input], flags.overwrite)
    with closing(Progress("decompressing", file.frames, "frame")) as progress, output.open() as show:
        for pixels in pictures:
            show(pixels)
            progress.advance()
    frames = f"{file.frames:,} frame{'s' * (file.frames != 1)} of {header.width}x{header.height}"
    say("\n".join([f"Wrote {flags.output}: {frames}", *output.notes()]))
