"""Flags that are each well formed, but do not go together. Like all mistakes in flags, found without torch."""

from argparse import Namespace

from acutance.errors import UserError
from acutance.inference.tiling import Tiling


def tiling_from(flags: Namespace) -> Tiling:
    return Tiling(flags.tile, flags.overlap, flags.memory)


def check_restore(flags: Namespace) -> None:
    tiling_from(flags)
    if flags.overwrite and flags.skip_existing:
        raise UserError("--overwrite replaces what exists, and --skip-existing keeps it. Choose one.")


def check_evaluate(flags: Namespace) -> None:
    tiling_from(flags)
    if flags.save is None and (flags.save_inputs or flags.save_targets or flags.save_every > 1):
        raise UserError("--save-inputs, --save-targets and --save-every need a folder: add --save DIR.")
    if flags.backfill and (flags.save is not None or flags.checkpoint is not None):
        raise UserError("--backfill scores every checkpoint and keeps no images. Leave out --checkpoint and --save.")
    if flags.again and not flags.backfill:
        raise UserError("--again goes with --backfill.")
