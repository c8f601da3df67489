import math
from collections.abc import Mapping
from typing import Any, Literal

from ignite.engine import Engine, Events

from acutance.engine import TrainerEvents, state_of
from acutance.errors import UserError


class ReduceOnPlateau:
    """Multiplies every rate by `factor` once more than `patience` validations in a row have not bettered `score`.

    To count as better, a score must pass the best one by the share `threshold`. It decides as torch's
    `ReduceLROnPlateau` does, and survives a resume. Without `best_is`, PSNR and SSIM are to rise, and others to fall.

    Example:
        ReduceOnPlateau("psnr", best_is="highest", factor=0.5, patience=10).attach(trainer)
    """

    def __init__(
        self,
        score: str = "loss",
        *,
        best_is: Literal["highest", "lowest"] | None = None,
        factor: float = 0.5,
        patience: int = 10,
        threshold: float = 1e-4,
    ) -> None:
        if not 0 < factor < 1 or patience < 0:
            raise ValueError("ReduceOnPlateau needs a factor between 0 and 1, and a patience of 0 or more")
        self._score, self._factor, self._patience, self._threshold = score, factor, patience, threshold
        self._sign = {"highest": 1.0, "lowest": -1.0}[
            best_is or ("highest" if score in ("psnr", "ssim", "ms-ssim") else "lowest")
        ]
        self._best: float | None = None
        self._waited = self._reductions = 0

    def attach(self, trainer: Engine) -> None:
        state_of(trainer).remember("plateau", self, shapes_learning=True)
        state_of(trainer).rates.note()
        trainer.add_event_handler(TrainerEvents.VALIDATION_COMPLETED, self._observe)
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set_rates)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best, "waited": self._waited, "reductions": self._reductions}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._best, self._waited, self._reductions = state["best"], state["waited"], state["reductions"]

    def _observe(self, trainer: Engine) -> None:
        scores = state_of(trainer).validation
        if self._score not in scores:
            raise UserError(f"ReduceOnPlateau: validation has no {self._score!r}. It has: {', '.join(scores)}.")
        if trainer.state.iteration == 0:
            return  # A fine-tuned model often gets worse before it gets better than its start.
        score = self._sign * scores[self._score]
        if math.isfinite(score) and (self._best is None or score > self._best + abs(self._best) * self._threshold):
            self._best, self._waited = score, 0
        elif self._waited < self._patience:
            self._waited += 1
        else:
            self._reductions, self._waited = self._reductions + 1, 0

    def _set_rates(self, trainer: Engine) -> None:
        state_of(trainer).rates.scale("plateau", self._factor**self._reductions)
