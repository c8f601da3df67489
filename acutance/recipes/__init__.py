"""Recipes: what a run does, as typed and frozen settings. Nothing here imports torch, so `--help` is quick."""
