"""acutance compress MODEL INPUT OUT.acv"""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice

from acutance.cli.codec_model import codec_from
from acutance.cli.coded_file import describe_coded
from acutance.codec.container import SUFFIX, Header, Unit, write_acv
from acutance.codec.outputs import plan_output
from acutance.codec.sources import RawFormat, open_source
from acutance.codec.stream import Encoder, fingerprint
from acutance.console import Progress, say
from acutance.errors import UserError
from acutance.media.output_files import require_free
from acutance.media.pixels import to_tensor
from acutance.metrics.scores import psnr


def run(flags: Namespace) -> None:
    if flags.output.suffix.lower() != SUFFIX:
        raise UserError(f"{flags.output} must end in {SUFFIX}. The order is: acutance compress MODEL INPUT OUT{SUFFIX}")
    codec, model = codec_from(flags)
    source = open_source(flags.input, RawFormat.from_flags(flags))
    frames = min(source.count, flags.frames or source.count)
    height, width = source.size
    header = Header(width, height, source.rate, source.colour, source.aspect, fingerprint(codec))
    inputs = [model, flags.input, *source.files]
    require_free([flags.output], inputs, flags.overwrite)
    recon = None
    if flags.recon is not None:
        recon = plan_output(flags.recon, f".{flags.format}", header, frames, inputs, flags.overwrite)
        if recon.path.resolve().is_relative_to(flags.output.resolve()):
            raise UserError(f"--recon {flags.recon} would be in the way of {flags.output}. Choose another name.")
    for note in source.notes + (recon.notes() if recon else []):
        say(note)

    encoder = Encoder(codec, flags.quality, flags.intra_period, flags.scene_cuts)
    intra, total_psnr = 0, 0.0
    with ExitStack() as stack:
        progress = stack.enter_context(closing(Progress("compressing", frames, "frame")))
        show = stack.enter_context(recon.open()) if recon else None

        def units() -> Iterator[Unit]:
            nonlocal intra, total_psnr
            for pixels in islice(source.frames(), frames):
                encoded = encoder.encode(pixels)
                intra += encoded.unit.intra
                total_psnr += float(psnr(to_tensor(encoded.picture[None]), to_tensor(pixels[None])))
                if show:
                    show(encoded.picture)
                progress.advance()
                yield encoded.unit

        write_acv(flags.output, header, units())
    lines = [f"Wrote {flags.output}", *describe_coded(flags.output, header, frames, intra)]
    say("\n".join([*lines, f"PSNR: {total_psnr / frames:.2f} dB (RGB, mean of the frames)"]), result=True)
