"""Images and video, in and out. `Pixels` are (height, width, 3) RGB bytes, and `ImageArray` may be grey or deeper."""
