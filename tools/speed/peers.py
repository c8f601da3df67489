"""A bundled model's exported file in ONNX Runtime and in OpenVINO, on the CPU and with as many threads as torch has."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acutance.models.network import RestorationNetwork
from speed.contest import Clock, Contender
from speed.setting import Setting, command, footage

_Run = Callable[[dict[str, np.ndarray]], list[np.ndarray]]
_Session = tuple[_Run, dict[str, list[int]]]
"""A call, and the least shapes of its inputs."""


def peers_of(setting: Setting, name: str, network: RestorationNetwork) -> dict[str, Contender]:
    """Those that are installed. Exporting needs ONNX Runtime."""
    runtimes = {title: opening for title, (package, opening) in _RUNTIMES.items() if find_spec(package)}
    if setting.is_gpu or setting.small or "ONNX Runtime" not in runtimes:
        return {}
    if not (file := setting.scratch / f"{name}.onnx").exists():
        command("export", name, file)
    chunking, size = network.chunking(), setting.input_size(network.scale)
    frames = chunking.length, chunking.step
    return {title: partial(_in_runtime, setting, opening, file, size, *frames) for title, opening in runtimes.items()}


def _onnx_runtime(file: Path, precision: str) -> _Session:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or its idle threads would take the cores in the others' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    shapes = {port.name: [side if isinstance(side, int) else 1 for side in port.shape] for port in session.get_inputs()}
    return partial(session.run, None), shapes


def _openvino(file: Path, precision: str) -> _Session:
    core: Any = import_module("openvino").Core()
    options = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
    }
    model = core.compile_model(file, "CPU", options)
    shapes = {port.any_name: [max(1, side.min_length) for side in port.partial_shape] for port in model.inputs}
    return lambda inputs: list(model(inputs).to_tuple()), shapes


_RUNTIMES = {"ONNX Runtime": ("onnxruntime", _onnx_runtime), "OpenVINO": ("openvino", _openvino)}


def _in_runtime(
    setting: Setting,
    opening: Callable[[Path, str], _Session],
    file: Path,
    size: tuple[int, int],
    given: int,
    restored: int,
    clock: Clock,
) -> None:
    """Each call is `given` so many frames, and moves on by those that are `restored`. It gets and gives floats."""
    run, shapes = opening(file, setting.precision)
    port, clip = next(iter(shapes)), np.stack([*footage(given, *size)]).transpose(0, 3, 1, 2) / np.float32(255)
    frames = {port: np.ascontiguousarray(clip if port == "picture" else clip[None])}
    state = {name: np.zeros(shape, np.float32) for name, shape in sorted(shapes.items()) if name.startswith("state")}
    for call in count():
        _, *after = run(frames | state | ({"first": np.array(call == 0)} if state else {}))
        state = dict(zip(state, after, strict=True))
        clock.lap(restored)
