"""A TensorBoard writer that is safe to make on every process and after a resume."""

import uuid
from pathlib import Path

import ignite.distributed as idist
from tensorboardX import SummaryWriter


def create_writer(folder: str | Path, resumed_step: int = 0) -> SummaryWriter:
    """A `SummaryWriter` that writes on the first process only, and hides what a lost run logged past its checkpoint."""
    return SummaryWriter(
        str(folder),
        write_to_disk=idist.get_rank() == 0,
        purge_step=resumed_step + 1 if resumed_step else None,
        # Two writers made in the same second would share a file.
        filename_suffix=f".{uuid.uuid4().hex[:8]}",
        flush_secs=10,
    )
