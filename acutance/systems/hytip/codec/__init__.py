"""The codec at work on files: the `.acv` format, the streams in and out, and their scores."""
