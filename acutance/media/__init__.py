"""Pictures and video, in and out. `Pixels` are (height, width, 3) RGB bytes, and `Levels` may be grey or deeper."""
