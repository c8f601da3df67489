"""Every command but `train`. Each imports its work only once its flags are known to be good, since torch is slow."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from acutance.cli.parsing import Argument
from acutance.codec.container import AcvFile
from acutance.console import Report
from acutance.engine.heap import share_one_heap
from acutance.errors import UserError
from acutance.lazy import importing_torch
from acutance.options.base import Options
from acutance.options.codec import DECODED, CompressOptions, DecompressOptions
from acutance.options.evaluation import CompareOptions, EvaluateOptions, ScoreOptions
from acutance.options.groups import Printing
from acutance.options.inference import ExportOptions, InfoOptions, RestoreOptions
from acutance.values import output_path, typed_path

Run = Callable[..., Report]


class Command(NamedTuple):
    purpose: str
    options: type[Options]
    arguments: tuple[Argument, ...]
    run: Run
    """Is given the arguments, and then the options."""


COMMANDS: dict[str, Command] = {}
_MODEL = Argument("MODEL", "a name (see acutance models), a run, a model or a checkpoint")
_CODEC = Argument("MODEL", "codec-v1, or a codec's run folder, model file or checkpoint")


def command(purpose: str, options: type[Options], *arguments: Argument) -> Callable[[Run], Run]:
    def register(run: Run) -> Run:
        COMMANDS[run.__name__] = Command(purpose, options, arguments, run)
        return run

    return register


@command(
    "restore images, videos, folders or a pipe",
    RestoreOptions,
    replace(_MODEL, help=f"enhance, which chooses the models, or {_MODEL.help}"),
    Argument("INPUT", "images, videos or folders of them, or - for Y4M on standard input", output_path, several=True),
    Argument("OUTPUT", "an image, a video, a folder (no suffix, or a final slash), or - for Y4M", output_path),
)
def restore(model: Path, inputs: list[str], output: str, options: RestoreOptions) -> Report:
    share_one_heap()  # First, since some libraries start threads as they are imported.
    with importing_torch():
        from acutance.inference.restore import restore_media

    return restore_media(model, inputs, output, options)


@command(
    "score a model on a dataset, beside the input's own score",
    EvaluateOptions,
    _MODEL,
    Argument("DATA", "a dataset (its val or test split), a list file, or builtin", typed_path),
)
def evaluate(model: Path, data: str, options: EvaluateOptions) -> Report:
    with importing_torch():
        from acutance.evaluation.evaluate import evaluate_model

    return evaluate_model(model, data, replace(options, joins_job=True))


@command(
    "score several models on several datasets, in one table",
    CompareOptions,
    Argument("MODEL", "names, runs, models or checkpoints", several=True),
)
def compare(models: list[Path], options: CompareOptions) -> Report:
    with importing_torch():
        from acutance.evaluation.compare import compare_models

    return compare_models(models, options)


@command(
    "score images, folders or videos against their references, or alone",
    ScoreOptions,
    Argument("RESULT", "an image, a video or a folder"),
    Argument("REFERENCE", "its ground truth, which --metrics niqe does not need", required=False),
)
def score(result: Path, reference: Path | None, options: ScoreOptions) -> Report:
    with importing_torch():
        from acutance.evaluation.score import score_files

    return score_files(result, reference, options)


@command(
    "write a model as ONNX, or as weights that spandrel loads, and check the file",
    ExportOptions,
    _MODEL,
    Argument("OUT", "an .onnx file, or weights in their authors' layout as .pth or .safetensors"),
)
def export(model: Path, output: Path, options: ExportOptions) -> Report:
    with importing_torch():
        from acutance.inference.export.exporting import export_model

    return export_model(model, output, options)


@command(
    "describe a model, a run, a folder of runs, a video, an image or a dataset",
    InfoOptions,
    Argument("PATH", "a file, a folder, or the name of a model"),
)
def info(path: Path, options: InfoOptions) -> Report:
    from acutance.inspection.describe import describe

    return describe(path, options)


@command("list the pretrained models, which any command takes by name", Printing)
def models(options: Printing) -> Report:
    from acutance.inspection.pretrained import list_models

    return list_models()


@command(
    "compress a video with a codec model, into an .acv file",
    CompressOptions,
    _CODEC,
    Argument("INPUT", "a video, a folder of frames, an image, or a .y4m or .yuv file"),
    Argument("OUT.acv", "the file to write", required=False),
)
def compress(model: Path, input: Path, output: Path | None, options: CompressOptions) -> Report:
    if output is None:
        raise UserError("compress takes MODEL INPUT OUT.acv, and one is missing. The bundled MODEL is codec-v1.")
    with importing_torch():
        from acutance.codec.compress import compress_file

    return compress_file(model, input, output, options)


@command(
    "turn an .acv file into a video or images",
    DecompressOptions,
    replace(_CODEC, help=f"{_CODEC.help}. Leave it out for a file that a bundled model wrote"),
    Argument("IN.acv", "the file to read", output_path),
    Argument("OUTPUT", DECODED, output_path, required=False),
)
def decompress(first: Path, second: str, third: str | None, options: DecompressOptions) -> Report:
    if third is None and second.lower().endswith(".acv"):
        raise UserError("decompress takes [MODEL] IN.acv OUTPUT, in that order, and no OUTPUT follows the .acv file.")
    if third is not None and first.suffix.lower() == ".acv":
        raise UserError(f"{first} is no model. The order is: acutance decompress MODEL IN.acv OUTPUT")
    model, input, output = (None, first, second) if third is None else (first, Path(second), third)
    file = AcvFile(input)
    with importing_torch():
        from acutance.codec.decompress import decompress_file

    return decompress_file(model, file, output, options)
