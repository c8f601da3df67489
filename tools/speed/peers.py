"""mtu2 beside its peers: ONNX Runtime, OpenVINO, and the direct network under `torch.compile`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acutance.models.files import save_model
from speed.contest import Clock, Contender, contest
from speed.report import Report, Row
from speed.setting import Setting, command
from speed.video import directly, mtu2, network_alone, windows

_Run = Callable[[dict[str, np.ndarray]], list[np.ndarray]]
_Session = tuple[_Run, dict[str, list[int]]]
"""A call, and the shapes of the first frame's state."""


def restoring(setting: Setting, report: Report) -> None:
    """All get the same number of threads. The peers run on the CPU, in fp32, but for OpenVINO's bf16 where ours is."""
    peers: dict[str, Contender] = {}
    if not setting.small:  # Compiling takes minutes at any size.
        peers["the direct network, compiled"] = partial(directly, setting, compiled=True)
    for name, (package, opening) in _RUNTIMES.items():
        if setting.is_gpu or not all(map(find_spec, (package, "onnxruntime"))):
            report.notes.append(f"{name} was not timed: that needs {package} and `acutance export`, on a CPU.")
        else:
            peers[name] = partial(_in_runtime, setting, opening, _exported(setting))
    if not peers:
        return
    ours = {
        precision: partial(network_alone, replace(setting, precision=precision))
        for precision in ("fp32", setting.precision)
    }
    results = report.contests["peers"] = contest(peers | ours, setting.rounds)
    ratios = {name: results[name].over(results[setting.precision]) for name in peers}
    work = f"mtu2, {setting.size[1]}x{setting.size[0]}, {setting.precision}"
    report.rows += [Row(work, name, ratio, "x", 1.25) for name, ratio in ratios.items()]
    seconds = ", ".join(f"{name} {result.median:.3g}" for name, result in results.items())
    report.notes.append(f"Seconds a frame, on {torch.get_num_threads()} threads: {seconds}.")


def _exported(setting: Setting) -> Path:
    if not (file := setting.scratch / "mtu2.onnx").exists():
        save_model(mtu2(), model := setting.scratch / "mtu2.safetensors", 0)
        command("export", model, file)
    return file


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


def _in_runtime(setting: Setting, opening: Callable[[Path, str], _Session], file: Path, clock: Clock) -> None:
    run, shapes = opening(file, setting.precision)
    state = {name: np.zeros(shape, np.float32) for name, shape in sorted(shapes.items()) if name.startswith("state")}
    for index, window in enumerate(windows(setting)):
        _, *after = run({"window": window.contiguous().numpy(), "first": np.array(index == 0), **state})
        state = dict(zip(state, after, strict=True))
        if index:
            clock.lap()
