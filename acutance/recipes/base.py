"""The settings that every experiment has."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

RECIPE_VERSION = 1

Count = Annotated[int, Field(ge=1, le=10**9)]
Keep = Count | Literal["all"]
Position = Annotated[float, Field(ge=0, le=10**10)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Schedule(Settings):
    """Positions count in the unit of the run's length, steps or epochs, and scale with it."""

    POSITIONS: ClassVar[tuple[str, ...]] = ("warmup", "milestones", "end")

    kind: Literal["constant", "milestones", "cosine"] = "constant"
    """how the learning rate falls"""
    warmup: Position = 0
    """the rate rises over this stretch first"""
    milestones: tuple[Position, ...] = ()
    """where the rate is multiplied by schedule.factor"""
    factor: float = Field(default=0.25, gt=0)
    """what a milestone does to the rate"""
    final_lr: float = Field(default=0, ge=0)
    """where the cosine ends"""
    end: Annotated[Position, Field(gt=0)] | None = None
    """when the cosine ends (default: with the run)"""

    def scaled(self, factor: float, digits: int | None = None) -> Self:
        def move(position: float) -> float:
            return position * factor if digits is None else round(position * factor, digits)

        moved = {"warmup": move(self.warmup), "milestones": tuple(map(move, self.milestones))}
        return self.model_copy(update={**moved, "end": self.end and (move(self.end) or 1.0)})


class Recipe(Settings):
    experiment: ClassVar[str]
    PATHS: ClassVar[tuple[str, ...]] = ("data", "val_data", "test_data", "init")
    FREE_ON_RESUME: ClassVar[frozenset[str]] = frozenset(
        [
            "test_data",
            "validate_first",
            "validate_every",
            "checkpoint_every",
            "log_every",
            "pictures_every",
            "picture_zoom",
            "keep_best",
            "keep_last",
            "keep_samples",
            "workers",
            "frame_memory",
        ]
    )
    """Keys that change neither what is learned nor what scores mean."""
    WITHOUT_WEIGHTS: ClassVar[tuple[str, ...]] = ()
    """Keys under `network` that can change on a trained one."""
    SHAPE_OPTIMIZERS: ClassVar[tuple[str, ...]] = ()
    """Keys that decide which optimisers there are."""

    data: str = Field(default="builtin", min_length=1)
    """the training data (default: built-in photographs)"""
    val_data: str | None = None
    """the validation data (default: the data's own split, or a held-out tenth)"""
    test_data: str | None = None
    """data to score the best model on, once, at the end"""
    limit_data: Count | None = None
    """train on only this many videos or images"""
    limit_val: Count | None = None
    """validate on only this many videos or images"""
    steps: Count | None = None
    """the run's length in batches; the schedule scales with it"""
    epochs: Annotated[float, Field(gt=0, le=10**7)] | None = None
    """the run's length in passes over the data"""
    batch: int = Field(default=8, ge=1, le=65536)
    """samples a step, in total over all processes"""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """decides the first weights and every sample"""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """auto is the fastest that the hardware runs well"""
    init: str | None = None
    """a model whose weights to start from"""
    lr: float = Field(default=1e-4, gt=0)
    """the learning rate"""
    schedule: Schedule = Schedule()
    clip_norm: Annotated[float, Field(gt=0)] | None = None
    """clip each optimiser's gradient to this norm"""
    clip_value: Annotated[float, Field(gt=0)] | None = None
    """clip each element of a gradient to this size"""
    max_loss: float | None = None
    """skip updates with a larger loss; non-finite ones are always skipped"""
    protocol: Literal["rgb", "aligned"] = "rgb"
    """how scores are computed"""
    validate_every: int = Field(default=1000, ge=0)
    """in steps; 0 turns validation off"""
    validate_first: bool = True
    """also validate before the first step"""
    checkpoint_every: Count = 1000
    """in steps"""
    log_every: Count = 20
    """in steps"""
    pictures_every: int = Field(default=500, ge=0)
    """in steps; 0 turns training pictures off"""
    picture_zoom: int = Field(default=1, ge=1, le=8)
    """enlarge logged pictures this many times"""
    keep_best: Keep = 3
    """how many of the best checkpoints stay"""
    keep_last: Keep = 2
    """how many of the latest checkpoints stay"""
    keep_samples: Count = 10
    """how many pictures of each kind stay in samples/"""
    workers: Annotated[int, Field(ge=0, le=128)] | None = None
    """loader processes for each training process (default: none on a CPU, up to 8 for a GPU)"""
    frame_memory: float = Field(default=2, ge=0, le=10**5)
    """gigabytes of decoded frames to keep, over all processes"""

    def in_steps(self, epoch_length: int) -> Self:
        """The recipe as a run stores it: its length and schedule in steps, and the schedule's end fixed."""
        unit = 1 if self.steps else epoch_length
        steps = self.steps or max(1, round((self.epochs or 0) * epoch_length))
        schedule = self.schedule.scaled(unit)
        schedule = schedule.model_copy(update={"end": schedule.end or float(steps)})
        return self.model_copy(update={"steps": steps, "epochs": None, "schedule": schedule})

    def shapes_state(self, key: str) -> bool:
        """Whether a checkpoint made with another value of `key` cannot be loaded."""
        return key in self.SHAPE_OPTIMIZERS or (key.startswith("network.") and key not in self.WITHOUT_WEIGHTS)

    def flat(self) -> dict[str, Any]:
        """Values by dotted key."""
        values: dict[str, Any] = {}
        for key, value in self.model_dump().items():
            values |= (
                {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
            )
        return values
