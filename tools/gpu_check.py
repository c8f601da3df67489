"""Check that Acutance works on this machine's GPU, and then time it: python tools/gpu_check.py

Without a GPU it makes the same checks on the CPU, with a small benchmark. The exit status is 1 if any fails.
"""

import sys
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import benchmark
from acutance.command_line import Parser, add_device_flag, exit_status
from acutance.engine.hardware import choose_device
from checks import CheckFailed, Skipped, codec, networks, processes, training

Check = Callable[[torch.device, Path], str]

_SHORT_ON_A_GPU = ["--rounds", "3", "--only", *(part for part in benchmark.PARTS if part != "growth")]


def all_checks(reference: Path) -> dict[str, Check]:
    return {
        "the authors' reference vectors": partial(networks.reference_vectors, reference),
        "the direct implementations": networks.direct_implementations,
        "the bundled model": networks.bundled_model,
        "every system in bf16": partial(training.every_system, "bf16"),
        "every system in fp16": partial(training.every_system, "fp16"),
        "process groups": processes.groups,
        "waits for the device": processes.waits_for_the_device,
        "resume": training.resume,
        "compressed files": codec.both_ways,
        "compiled restoring": networks.compiled,
        "compiled training": training.compiled,
    }


def passes(name: str, check: Check, device: torch.device) -> bool:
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
    print(f"{verdict:8}{name} ({time.perf_counter() - began:.0f} s): {finding}", flush=True)
    return verdict != "FAILED"


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(prog="gpu_check.py", description=__doc__)
    add_device_flag(parser)
    beside_the_checkout = Path(__file__).resolve().parents[2] / "shared/reference"
    parser.add_argument("--reference", type=Path, default=beside_the_checkout, metavar="DIR", help="reference vectors")
    parser.add_argument(
        "--json", type=Path, default="runs/benchmark.json", help="for the benchmark (default: %(default)s)"
    )
    with exit_status():
        flags, began = parser.parse_args(argv), time.perf_counter()
        device = choose_device(flags.device)
        benchmark.check_paths(flags.json, None)
    print(f"On {benchmark.hardware(device)}, with torch {torch.__version__}", flush=True)
    failed = [name for name, check in all_checks(flags.reference).items() if not passes(name, check, device)]
    torch.cuda.empty_cache()
    size = _SHORT_ON_A_GPU if device.type == "cuda" else ["--small"]
    benchmark.main(["--device", str(device), "--json", str(flags.json), *size])
    outcome = f"Failed: {', '.join(failed)}" if failed else "No check failed"
    caveat = ". Nothing ran on a GPU" * (device.type != "cuda")
    print(f"\n{outcome}, in {time.perf_counter() - began:.0f} s{caveat}.")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
