"""Running a restoration network: over a stream of frames, over files, and over a dataset."""
