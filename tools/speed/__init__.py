"""The parts of `tools/benchmark.py`: how contenders are timed, and the contenders of each row."""
