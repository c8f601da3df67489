import json
import runpy

from PIL import Image

from support import ROOT, python


def test_the_benchmark_runs(tmp_path):
    sizes = ["--width", 32, "--height", 24, "--rounds", 1, "--frames", 1]
    printed = python(ROOT / "tools/benchmark.py", *sizes, "--json", tmp_path / "b.json").stdout
    assert "acutance, fp32" in printed
    assert {"direct", "fp32"} <= set(json.loads((tmp_path / "b.json").read_text())["seconds_per_frame"])


def test_the_readme_picture_can_be_drawn(identity_model, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["before_after.py", str(identity_model), str(tmp_path / "p.png")])
    runpy.run_path(ROOT / "tools/before_after.py", run_name="__main__")
    assert Image.open(tmp_path / "p.png").width > 900
