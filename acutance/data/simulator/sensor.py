"""What a camera does to the light that it has gathered."""

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.media.pixels import Pixels

GAMMA = 2.2


def to_light(pixels: Pixels, gamma: float) -> NDArray[np.float32]:
    """Undo a tone curve. Blur is a mean of light, so the steeper the curve, the more highlights spread."""
    return np.asarray(cv2.LUT(pixels, ((np.arange(256) / 255) ** gamma).astype(np.float32)), np.float32)


def from_light(light: NDArray[np.float32], gamma: float) -> Pixels:
    return (light.clip(0, 1) ** np.float32(1 / gamma) * 255 + 0.5).astype(np.uint8)


def add_noise(pixels: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    """A network that has never seen noise sharpens it too. `sigma` is in levels of 255."""
    noisy = pixels + rng.standard_normal(pixels.shape, np.float32) * np.float32(sigma)
    return np.rint(noisy).clip(0, 255).astype(np.uint8)


def compressed(pixels: Pixels, quality: int) -> Pixels:
    """JPEG stands in for a video codec: it leaves blocks, ringing and halved colour, at a fraction of the cost."""
    _, content = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR), np.uint8)[..., ::-1]
