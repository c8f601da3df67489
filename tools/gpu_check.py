"""Check that Acutance works on this machine's GPU, and then time it: python tools/gpu_check.py

It writes a small report, which helps us whatever it says: please send it. --quick takes about a minute.
Without a GPU it makes the same checks on the CPU, with a small benchmark. The exit status is 1 if any fails.
"""

import io
import platform
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import benchmark
from acutance.command_line import Parser, add_device_flag, exit_status
from acutance.engine.hardware import choose_device
from acutance.files import write_text
from checks import CheckFailed, Skipped, clips, codec, gradients, networks, processes, readme, training

Check = Callable[[torch.device, Path], str]

_SHORT_ON_A_GPU = ["--only", *(part for part in benchmark.PARTS if part not in ("memory", "nlmeans"))]
_QUICK = (
    "the direct implementations",
    "the bundled model",
    "every network's gradients",
    "every loss's gradient",
    "clips in fp32",
    "the README's training",
    "waits for the device",
)


def all_checks(reference: Path) -> dict[str, Check]:
    return {
        "the authors' reference vectors": partial(networks.reference_vectors, reference),
        "the direct implementations": networks.direct_implementations,
        "the bundled model": networks.bundled_model,
        "every network's gradients": gradients.every_network,
        "every loss's gradient": gradients.every_loss,
        "the README's training": readme.training,
        "every system in bf16": partial(training.every_system, "bf16"),
        "every system in fp16": partial(training.every_system, "fp16"),
        "clips in fp32": partial(clips.restoring, "fp32"),
        "clips in bf16": partial(clips.restoring, "bf16"),
        "clips in fp16": partial(clips.restoring, "fp16"),
        "process groups": processes.groups,
        "waits for the device": processes.waits_for_the_device,
        "resume": training.resume,
        "compressed files": codec.both_ways,
        "CUDA graphs": training.cuda_graphs,
        "compiled restoring": networks.compiled,
        "compiled training": training.compiled,
        "compiled, the README's training": partial(readme.training, compiled=True),
    }


def passes(name: str, check: Check, device: torch.device, say: Callable[[str], None] = print) -> bool:
    began, verdict = time.perf_counter(), "FAILED"
    torch.manual_seed(0)
    try:
        with TemporaryDirectory() as scratch:
            finding, verdict = check(device, Path(scratch)), "ok"
    except Skipped as reason:
        finding, verdict = str(reason), "skipped"
    except CheckFailed as error:
        finding = str(error)
    except Exception:  # The other checks may still tell something.
        finding = traceback.format_exc()
    say(f"{verdict:8}{name} ({time.perf_counter() - began:.0f} s): {finding}")
    return verdict != "FAILED"


def _benchmark(samples: Path, device: torch.device, scratch: Path) -> str:
    torch.cuda.empty_cache()
    size = _SHORT_ON_A_GPU if device.type == "cuda" else ["--small"]
    try:
        with redirect_stdout(io.StringIO()) as tables:
            benchmark.main(["--device", str(device), "--json", str(samples), *size])
    except SystemExit as stop:
        raise CheckFailed(str(stop)) from None
    return f"\n{tables.getvalue()}"


def _surroundings(device: torch.device) -> str:
    versions = {name: version(name) for name in ("acutance", "torch", "pytorch-ignite")}
    versions["Python"] = platform.python_version()
    if device.type == "cuda":
        versions |= {"CUDA": str(torch.version.cuda), "cuDNN": str(torch.backends.cudnn.version())}
        versions |= {"NCCL": ".".join(map(str, torch.cuda.nccl.version())), "GPUs": str(torch.cuda.device_count())}
    listed = ", ".join(f"{name} {number}" for name, number in versions.items())
    return f"On {benchmark.hardware(device)}\n{platform.platform()}, {listed}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(prog="gpu_check.py", description=__doc__)
    add_device_flag(parser)
    beside_the_checkout = Path(__file__).resolve().parents[2] / "shared/reference"
    parser.add_argument("--reference", type=Path, default=beside_the_checkout, metavar="DIR", help="reference vectors")
    parser.add_argument(
        "--json", type=Path, default="runs/benchmark.json", help="for the benchmark (default: %(default)s)"
    )
    parser.add_argument("--report", type=Path, default="runs/gpu-check.txt", help="to send (default: %(default)s)")
    parser.add_argument("--quick", action="store_true", help="only the checks that matter most, and no benchmark")
    with exit_status():
        flags, began = parser.parse_args(argv), time.perf_counter()
        device = choose_device(flags.device)
        for path in (flags.report, flags.json):
            benchmark.check_paths(path, None)
    lines: list[str] = []

    def say(line: str) -> None:
        """The report is written after each line, since the next check may hang."""
        print(line, flush=True)
        lines.append(line.replace(f"{Path.home()}/", "~/"))
        write_text(flags.report, "\n".join(lines) + "\n")

    say(_surroundings(device))
    checks = {name: check for name, check in all_checks(flags.reference).items() if name in _QUICK or not flags.quick}
    failed = [name for name, check in checks.items() if not passes(name, check, device, say)]
    if not (flags.quick or passes("the benchmark", partial(_benchmark, flags.json), device, say)):
        failed.append("the benchmark")
    outcome = f"Failed: {', '.join(failed)}" if failed else "No check failed"
    caveat = ". Nothing ran on a GPU" if device.type == "cpu" else ""
    say(f"\n{outcome}, in {time.perf_counter() - began:.0f} s{caveat}.")
    print(f"The report is {flags.report}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
