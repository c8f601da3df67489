"""Ignite engines around a task, and what it takes to run them on several processes."""

from acutance.engine.evaluator import create_evaluator
from acutance.engine.events import TrainerEvents
from acutance.engine.launch import launch
from acutance.engine.loaders import EvaluationLoader, TrainingLoader
from acutance.engine.state import PendingUpdate, TrainerState, state_of
from acutance.engine.supervised import Supervised
from acutance.engine.task import Context, Prediction, Task, Update
from acutance.engine.trainer import create_trainer
from acutance.engine.writer import create_writer

__all__ = [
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
    "create_trainer",
    "create_writer",
    "launch",
    "state_of",
]
