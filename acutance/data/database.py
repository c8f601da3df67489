"""Opening an LMDB for reading."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from acutance.errors import UserError

_databases: dict[Path, tuple[Any, int]] = {}
_opening = threading.Lock()


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """A transaction, whose keys and values are views that last as long as the block."""
    try:
        import lmdb
    except ImportError:
        raise UserError(f"{path} is an LMDB. To read it: pip install lmdb") from None
    path = path.resolve()
    try:
        # LMDB allows a process to open a database once. Without locks, forked workers can share it.
        with _opening:
            if path not in _databases:
                opened = lmdb.open(str(path), readonly=True, lock=False, readahead=False)
                _databases[path] = opened, (opened.info()["last_pgno"] + 1) * opened.stat()["psize"]
        opened, length = _databases[path]
        # The file is mapped into memory, where reading past its end kills the process.
        if (path / "data.mdb").stat().st_size < length:
            raise UserError(f"{path} is cut short. Copy it again.")
        with opened.begin(buffers=True) as transaction:
            yield transaction
    except (lmdb.Error, OSError) as error:
        raise UserError(f"{path} cannot be read as an LMDB: {error}.") from None
