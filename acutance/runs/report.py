"""What a run prints when it ends."""

import shlex
from collections.abc import Mapping
from typing import Any

from acutance.metrics.scorer import describe_protocol
from acutance.runs.folder import RunFolder


def compare(psnr: float, untouched: float, summary: Mapping[str, Any]) -> str:
    gain = round(psnr, 2) - round(untouched, 2)
    protocol = describe_protocol(summary["protocol"], summary.get("crop", 0))
    return f"{psnr:.2f} dB PSNR, against the input's {untouched:.2f} dB ({gain:+.2f} dB, {protocol})"


def describe_run(summary: Mapping[str, Any]) -> list[str]:
    state = "Finished" if summary["finished"] else "Unfinished"
    lines = [f"{state} at step {summary['step']:,} of {summary['steps']:,}, after {summary['seconds']:,.0f} s."]
    if (best := summary["best"]) and summary["input"]:
        scores = compare(best["psnr"], summary["input"]["psnr"], summary)
        lines.append(f"Best validation, at step {best['step']:,}: {scores}")
        if best["step"] == 0 < summary["step"]:
            lines.append(
                "No validation has beaten the first weights, which stay the best. Train longer, or lower --lr."
            )
    if test := summary.get("test"):
        lines.append(f"Test: {compare(test['psnr'], test['input']['psnr'], summary)}")
    return lines


def final_report(folder: RunFolder, example: str) -> str:
    summary = folder.read_summary() or {}
    lines = describe_run(summary)
    if not summary["finished"]:
        lines.append("To go on, run the same command without --stop-at.")
    if (folder / "samples").is_dir():
        lines.append(f"Pictures: {folder / 'samples'}")
    path = shlex.quote(str(folder.path))
    lines += ["Next:", f"  tensorboard --logdir {path}", f"  acutance restore {path} {example}"]
    return "\n".join(lines)
