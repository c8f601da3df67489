"""Draw the README's picture from a finished quick run: python tools/before_after.py runs/vdblr-quick out.jpg

Each row is the frame with the median gain of one held-out photograph's clip, cut to its most detailed part and
enlarged twice, so nothing is picked by eye.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acutance.data.layouts import BUILT_IN, find_data
from acutance.data.videos import VideoLoader
from acutance.inference.evaluation import Restoration, evaluate
from acutance.media.picture_writer import write_picture
from acutance.media.sheet import contact_sheet, tiles_of
from acutance.metrics.protocols import prepare
from acutance.metrics.scores import psnr
from acutance.recipes.vdblr import Shake
from acutance.weights import load_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()

    network, rows = load_model(flags.model), []
    for scene in find_data(BUILT_IN).splits["val"]:
        outputs: list[Mapping[str, Any]] = []
        evaluate(
            Restoration(network), VideoLoader([scene], network.window, Shake().val_speed), "rgb", "fp32", outputs.append
        )
        scores = [
            [psnr(*prepare(output[key], output["y"], "rgb")).item() for key in ("x", "y_pred")] for output in outputs
        ]
        median = sorted(range(len(outputs)), key=lambda index: scores[index][1] - scores[index][0])[len(outputs) // 2]
        frame = outputs[median]
        print(f"{frame['names'][0]}: {scores[median][0]:.2f} dB to {scores[median][1]:.2f} dB")
        rows += tiles_of({"blurred input": frame["x"], "result": frame["y_pred"], "sharp": frame["y"]}, 1, 300, zoom=2)
    write_picture(contact_sheet(rows), flags.output)


if __name__ == "__main__":
    main()
