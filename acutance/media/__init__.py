"""Pictures and video, in and out. Pixels are (height, width, 3) RGB bytes."""
