"""Metadata is in setup.cfg. This file only refuses to build a package with parts missing."""

from pathlib import Path

from setuptools import setup

for name in ("engine", "handlers", "experiments"):
    if not (Path(__file__).parent / "acutance" / name / "__init__.py").is_file():
        raise SystemExit(
            f"acutance/{name} should be a symbolic link to the top-level {name}/ folder, but this copy has no links. "
            "Clone again with: git clone -c core.symlinks=true"
        )

setup()
