"""Draw the README's image: python tools/before_after.py deblur-video docs/before-after.jpg

Two of scikit-image's photographs, which no bundled model or quick run trains on, are filmed by a shaking camera. Each
row is its clip's frame with the median gain, cut to its most detailed part, so no frame or part is picked by eye.
"""

import argparse
from pathlib import Path

import numpy as np
from skimage.metrics import peak_signal_noise_ratio as psnr

import acutance
from acutance.data.layouts.finding import BUILT_IN, find_data
from acutance.data.simulator.handheld import film_clip
from acutance.media.image_writer import write_image
from acutance.media.pixels import to_tensor
from acutance.media.sheet import contact_sheet, tiles_of
from acutance.recipes.shake import Shake

_SHAKE = Shake(min_speed=12, max_speed=12, min_exposure=0.8, max_exposure=0.8, tremor=0.4, gammas=(2.2,), rotation=0.1)
_FRAMES, _SIDE, _SHOWN = 15, 352, 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()

    model, rows, rng = acutance.load(flags.model, precision="fp32"), [], np.random.default_rng(0)
    for scene in find_data(BUILT_IN).splits["val"]:
        photograph = next(scene.target.read(range(1)))
        clip = film_clip([photograph], _FRAMES, ((photograph.shape[1] - _SIDE) // 2, 24, _SIDE), _SHAKE, rng)
        frames = list(zip(clip.inputs, model.restore(clip.inputs, scene_cuts=False), clip.targets, strict=True))
        frames.sort(key=lambda frame: psnr(frame[2], frame[1]) - psnr(frame[2], frame[0]))
        blurred, result, sharp = frames[_FRAMES // 2]
        print(f"{scene.name}: {psnr(sharp, blurred):.2f} dB to {psnr(sharp, result):.2f} dB")
        shown = {"blurred input": blurred, "result": result, "ground truth": sharp}
        rows += tiles_of({name: to_tensor(pixels)[None] for name, pixels in shown.items()}, 1, _SHOWN)
    write_image(contact_sheet(rows), flags.output)


if __name__ == "__main__":
    main()
