"""Things to do during training. Each attaches alone, and beside Ignite's own handlers."""

from acutance.handlers.best_checkpoints import BestCheckpoints
from acutance.handlers.checkpoint import resume
from acutance.handlers.gradient_clipping import GradientClipping
from acutance.handlers.image_logger import ImageLogger
from acutance.handlers.latest_checkpoint import LatestCheckpoint
from acutance.handlers.learning_rate import LearningRateSchedule
from acutance.handlers.loss_weight import LossWeightSchedule
from acutance.handlers.progress_bar import ProgressBar
from acutance.handlers.scalar_logger import ScalarLogger
from acutance.handlers.schedules import cosine, milestones, warm_up
from acutance.handlers.skip_bad_updates import SkipBadUpdates
from acutance.handlers.validation import Validation

__all__ = [
    "BestCheckpoints",
    "GradientClipping",
    "ImageLogger",
    "LatestCheckpoint",
    "LearningRateSchedule",
    "LossWeightSchedule",
    "ProgressBar",
    "ScalarLogger",
    "SkipBadUpdates",
    "Validation",
    "cosine",
    "milestones",
    "resume",
    "warm_up",
]
