"""What a run prints when it ends."""

import shlex
from collections.abc import Mapping
from typing import Any

from acutance.runs.folder import RunFolder


def compare(psnr: float, untouched: float, protocol: str) -> str:
    return (
        f"{psnr:.2f} dB PSNR, against the input's {untouched:.2f} dB ({psnr - untouched:+.2f} dB, {protocol} protocol)"
    )


def describe_run(summary: Mapping[str, Any]) -> list[str]:
    state = "Finished" if summary["finished"] else "Unfinished"
    lines = [f"{state} at step {summary['step']:,} of {summary['steps']:,}, after {summary['seconds']:,.0f} s."]
    if (best := summary["best"]) and summary["input"]:
        scores = compare(best["psnr"], summary["input"]["psnr"], summary["protocol"])
        lines.append(f"Best validation, at step {best['step']:,}: {scores}")
    if test := summary.get("test"):
        lines.append(f"Test: {compare(test['psnr'], test['input']['psnr'], summary['protocol'])}")
    return lines


def final_report(folder: RunFolder) -> str:
    summary = folder.read_summary() or {}
    lines = describe_run(summary)
    if not summary["finished"]:
        lines.append("To go on, run the same command without --stop-at.")
    if (folder / "samples").is_dir():
        lines.append(f"Pictures: {folder / 'samples'}")
    path = shlex.quote(str(folder.path))
    lines += ["Next:", f"  tensorboard --logdir {path}", f"  acutance restore {path} blurred.mp4 restored.mp4"]
    return "\n".join(lines)
