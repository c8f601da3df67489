"""Ignite engines around a task, and what it takes to run them on several processes."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.engine.distributed.launch import launch
    from acutance.engine.evaluator import create_evaluator
    from acutance.engine.events import TrainerEvents, every
    from acutance.engine.loaders import EvaluationLoader, TrainingLoader
    from acutance.engine.optimizers import SOAP, create_optimizer
    from acutance.engine.state import PendingUpdate, TrainerState, state_of
    from acutance.engine.supervised import Supervised
    from acutance.engine.task import Context, Prediction, Task, Update
    from acutance.engine.trainer import create_trainer
    from acutance.engine.writer import create_writer
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "SOAP",
    "Context",
    "EvaluationLoader",
    "PendingUpdate",
    "Prediction",
    "Supervised",
    "Task",
    "TrainerEvents",
    "TrainerState",
    "TrainingLoader",
    "Update",
    "create_evaluator",
    "create_optimizer",
    "create_trainer",
    "create_writer",
    "every",
    "launch",
    "state_of",
]
