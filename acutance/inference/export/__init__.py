"""Exporting a restoration network to ONNX. Only this package imports the packages of the `onnx` extra."""
