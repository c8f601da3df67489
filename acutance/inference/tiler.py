"""Running a network on frames of any size within a memory budget, whole or in tiles."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch
from torch import Tensor

from acutance.console import say_once
from acutance.engine.hardware import device_of
from acutance.engine.precision import autocast, usable_precision
from acutance.errors import UserError, is_out_of_memory
from acutance.inference.ensemble import SYMMETRIES, restore_averaged
from acutance.inference.memory import ClipFootprints, Footprint, default_budget, measure
from acutance.inference.tiles import Span, join, spans
from acutance.media.pixels import from_unit
from acutance.models.buffers import new_maps
from acutance.models.chunks import Chunk
from acutance.models.clip_network import ClipNetwork
from acutance.models.compiling import compile_blocks
from acutance.models.lanes import in_lanes
from acutance.models.network import ImageNetwork, RestorationNetwork, State
from acutance.models.planes import interleaved
from acutance.models.strips import fills_lanes, for_strips, goes_in_strips
from acutance.options.groups import SMALLEST_TILE, Tiling

LESS_MEMORY = "Lower --memory or --tile, so that each frame is restored in smaller tiles."
_OVERLAP = 128
_LARGEST_BATCH, _BATCH_PIXELS = 32, 2**20
_TOO_FEW_TO_MEASURE = 5 * 64 * 64
"""Pixels. Measuring would take as much memory as restoring them."""


@dataclass
class Grid:
    """The tiles of one scene. Each carries its own recurrent state."""

    rows: list[Span]
    columns: list[Span]
    states: dict[tuple[int, int], State | None] = field(default_factory=dict)

    @property
    def longest_side(self) -> int:
        return max(map(len, (*self.rows, *self.columns)))

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == len(self.columns) == 1

    def copy(self) -> "Grid":
        states = {tile: state and tuple(part.clone() for part in state) for tile, state in self.states.items()}
        return Grid(self.rows, self.columns, states)


def safe_precision(network: RestorationNetwork, precision: str) -> str:
    return "fp32" if precision in network.unsafe_precisions else precision


class Tiler:
    """`note` is told once how large frames are tiled. `auto` is fp32 for 16-bit frames, since bf16 holds only 8."""

    def __init__(
        self,
        network: RestorationNetwork,
        precision: str,
        tiling: Tiling,
        note: Callable[[str], None] = lambda _: None,
        *,
        self_ensemble: bool = False,
    ) -> None:
        self.network, self._tiling, self._note, self._noted = network, tiling, note, False
        self._precision = safe_precision(network, usable_precision(precision, device_of(network)))
        self._self_ensemble = self_ensemble
        self.prefers_whole = network.tiles_badly
        """Whether only a lack of memory, and not speed, is a reason for tiles."""
        self._deep_precision = "fp32" if precision == "auto" else precision
        self._footprints: dict[str, Footprint | ClipFootprints] = {}
        self._side_that_fits: int | None = None
        self._smallest = SMALLEST_TILE + -SMALLEST_TILE % (2 * network.multiple)
        self.chunking = network.chunking(tiling.chunk)
        self.precisions_used: set[str] = set()
        self.seconds_a_pixel: float | None = None
        """Of the input, in the latest chunk that did not wait for the compiler."""
        self._is_compiled = self._is_compiling = False

    @cached_property
    def is_recurrent(self) -> bool:
        if isinstance(self.network, ImageNetwork):
            return False
        measured = None if isinstance(self.network, ClipNetwork) else self._measured(self._precision)
        return not isinstance(measured, Footprint) or measured.state > 0

    def batch_for(self, height: int, width: int) -> int:
        """How many images of this size go through together. A GPU takes as long for one small image as for many."""
        is_free = self._tiling.tile is None and not self._tiling.memory and not self._side_that_fits
        if not (is_free and isinstance(self.network, ImageNetwork) and device_of(self.network).type == "cuda"):
            return 1
        return max(1, min(_LARGEST_BATCH, _BATCH_PIXELS // (height * width * self.network.scale**2)))

    def compile(self) -> None:
        """Memory is measured first, since that watches each operation."""
        for precision in (self._precision, self._deep_precision):
            self._measured(precision)
        self._is_compiled = self._is_compiling = compile_blocks(self.network, required=True)

    def restore(
        self, chunk: Chunk[Tensor], grid: Grid | None, dtype: torch.dtype, device: torch.device, is_deep: bool = False
    ) -> tuple[Tensor, Grid]:
        """From frames (height, width, 1 or 3) to a stack of the kept ones' results, as `dtype` on `device`.

        `grid` is what the chunk before gave, and None at the start of a scene. The last chunk leaves no state.
        """
        first = chunk.frames[0]
        (height, width, channels), scale = first.shape, self.network.scale
        precision = self._deep_precision if is_deep or first.dtype == torch.uint16 else self._precision
        self.precisions_used.add(precision)
        grid = grid or self._plan(chunk, precision, dtype)
        shape = len(chunk.kept), height * scale, width * scale, channels
        while True:
            try:
                began = time.perf_counter()
                # Whole frames come back from a GPU together, so that the host never waits within one.
                where = device_of(self.network) if grid.is_whole else device
                result = _new_stack(shape, dtype, where)
                with torch.inference_mode(), in_lanes() if self._fills_lanes(grid) else nullcontext():
                    total = self._fill(result, chunk, grid, precision)
                result = result.to(device)
                if not total.isfinite():
                    remedy = "Are its weights damaged?" if precision == "fp32" else "Try --precision fp32."
                    raise UserError(f"The model gives values that are not finite. {remedy}")
                each = (time.perf_counter() - began) / (len(chunk.kept) * height * width)
                self.seconds_a_pixel, self._is_compiling = None if self._is_compiling else each, False
                return result, grid
            except (RuntimeError, MemoryError) as error:
                if not isinstance(error, torch.OutOfMemoryError) and not is_out_of_memory(error):
                    raise
                owner = "The GPU" if isinstance(error, torch.OutOfMemoryError) else "This machine"
                # Tried again outside this block, whose traceback holds the tensors.
                side, grid.states = grid.longest_side, {}
            self._halve(side, owner)
            grid = self._plan(chunk, precision, dtype)

    def _fills_lanes(self, grid: Grid) -> bool:
        is_in_strips = self.network.works_in_strips and device_of(self.network).type == "cpu" and not self._is_compiled
        return is_in_strips and fills_lanes(len(grid.rows[0]) * len(grid.columns[0]), self.network.multiple)

    def _fill(self, result: Tensor, chunk: Chunk[Tensor], grid: Grid, precision: str) -> Tensor:
        """Returns the sum of all values."""
        network, device, sums = self.network, device_of(self.network), list[Tensor]()

        def restore(row: int, column: int, put: Callable[[Tensor], None]) -> None:
            seen = grid.rows[row].seen, grid.columns[column].seen
            # A grey image is three equal channels to a colour model, and the reverse.
            frames = [
                frame[seen][None, ..., : network.channels]
                .to(device)
                .movedim(-1, 1)
                .expand(-1, network.channels, -1, -1)
                for frame in chunk.frames
            ]
            restore = partial(restore_averaged, network) if self._self_ensemble else network.restore_frames
            with autocast(precision, device):
                state = restore(frames, chunk.kept, grid.states.pop((row, column), None), lambda clip: put(shown(clip)))
            grid.states[row, column] = None if chunk.is_last else state

        def shown(clip: Tensor) -> Tensor:
            sums.append((restored := clip[0].float()).sum())
            return restored.mean(1, keepdim=True) if restored.shape[1] > result.shape[3] else restored

        def tile(row: int, column: int) -> Tensor:
            parts: list[Tensor] = []
            restore(row, column, parts.append)
            return (torch.cat(parts) if parts[1:] else parts[0]).movedim(1, -1)

        if grid.is_whole:
            restore(0, 0, _Filling(result))
        else:
            join(grid.rows, grid.columns, tile, network.scale, result)
        return torch.stack(sums).sum()

    def _plan(self, chunk: Chunk[Tensor], precision: str, dtype: torch.dtype) -> Grid:
        (height, width, _), multiple, asked = chunk.frames[0].shape, self.network.multiple, self._tiling
        side = asked.tile if asked.tile is not None else self._side_within_budget(chunk, precision, dtype)
        side = min(filter(None, (side, self._side_that_fits, max(height, width))))
        if side >= max(height, width):
            return Grid(spans(height, height, 0), spans(width, width, 0))
        side = max(side // multiple * multiple, self._smallest)
        overlap = min(_OVERLAP, side // 3) if asked.overlap is None else asked.overlap
        overlap = min(overlap + -overlap % multiple, side // 2 // multiple * multiple)
        grid = Grid(spans(height, side, overlap, multiple), spans(width, side, overlap, multiple))
        if not self._noted:
            self._noted, count = True, len(grid.rows) * len(grid.columns)
            self._note(
                f"A frame of {width}x{height} is restored in {count:,} tiles of {len(grid.columns[0])}x"
                f"{len(grid.rows[0])}, which overlap by {overlap}. To change that: --memory, --tile, --overlap."
            )
        if self.network.tiles_badly:
            cause = "--tile asks for them" if asked.tile else "a whole frame does not fit in the memory budget"
            say_once(f"Warning: this model looks at the whole image, so tiles may show. They are used since {cause}.")
        return grid

    def _side_within_budget(self, chunk: Chunk[Tensor], precision: str, dtype: torch.dtype) -> int:
        """0 for a frame that fits whole."""
        first, keeps_state = chunk.frames[0], not chunk.is_last
        height, width, _ = first.shape
        pixels = height * width
        if pixels * len(chunk.frames) <= _TOO_FEW_TO_MEASURE and not self._tiling.memory:
            return 0
        if isinstance(footprint := self._measured(precision), ClipFootprints):
            footprint = footprint.of(len(chunk.frames), chunk.kept, first.itemsize, dtype.itemsize)
        # Overlapping tiles hold some of the state twice.
        state = 1.5 * pixels * footprint.state * keeps_state * (SYMMETRIES if self._self_ensemble else 1)
        state += pixels * footprint.held
        device, asked = device_of(self.network), 1e9 * (self._tiling.memory or 0)
        budget = asked or default_budget(device, pixels, footprint, state, self.prefers_whole)
        most = footprint.most_pixels(device)
        if pixels * (footprint.work + footprint.held) <= budget and pixels <= most:
            return 0
        if budget < (least := state + footprint.work * (2 * self._smallest) ** 2):
            what, less = (
                ("A chunk of frames", "lower --chunk") if footprint.held else ("A frame", "scale the input down")
            )
            raise UserError(
                f"{what} of {width}x{height} needs {math.ceil(least / 1e7) / 100:g} GB or more with this model, and "
                f"the budget is {budget / 1e9:.2g} GB. Raise --memory, or {less}."
            )
        area = min(most, (budget - state) / footprint.work)
        return int(max(math.sqrt(area), area / min(height, width)))

    def _measured(self, precision: str) -> Footprint | ClipFootprints:
        if precision not in self._footprints:
            network = self.network
            self._footprints[precision] = (
                ClipFootprints(network, precision) if isinstance(network, ClipNetwork) else measure(network, precision)
            )
        return self._footprints[precision]

    def _halve(self, side: int, where: str) -> None:
        if side <= self._smallest or self._tiling.tile == 0:
            remedy = "Leave out --tile 0" if self._tiling.tile == 0 else "Free some, or use another --device"
            raise UserError(f"{where} is out of memory with tiles of {side} pixels a side. {remedy}.")
        self._side_that_fits, self._noted = side // 2, False
        afresh = " and the state starts afresh" if self.is_recurrent else ""
        self._note(f"{where} ran out of memory, so tiles are halved{afresh}.")
        torch.cuda.empty_cache()


def _new_stack(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return new_maps(shape, dtype) if device.type == "cpu" else torch.empty(shape, dtype=dtype, device=device)


class _Filling:
    """Puts floats, (frames, channels, height, width), one after the other into a stack of pixels."""

    def __init__(self, stack: Tensor) -> None:
        self._rest = stack.movedim(-1, 1)

    def __call__(self, frames: Tensor) -> None:
        places, self._rest = self._rest[: len(frames)], self._rest[len(frames) :]
        if not goes_in_strips(frames):
            places.copy_(from_unit(frames, places.dtype))
            return
        for_strips(lambda rows, place: place.copy_(interleaved(from_unit(rows, place.dtype))), frames, places, depth=4)
