"""The settings that every experiment has."""

from collections.abc import Collection, Mapping
from functools import reduce
from inspect import get_annotations
from operator import getitem
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field, model_validator

from acutance.recipes.groups import Perceptual, Schedule, TrainingSet, ValidationSet
from acutance.recipes.network import NetworkSettings
from acutance.recipes.settings import Count, Mark, Settings, keys_of, marked

T = TypeVar("T")
Free = Annotated[T, Mark.FREE_ON_RESUME]
OptionalPath = Annotated[str | None, Mark.PATH]
Keep = Count | Literal["all"]
Batch = Annotated[int, Field(ge=1, le=65536)]
Epochs = Annotated[float, Field(gt=0, le=10**7)]
Protocol = Literal["rgb", "y", "gray", "aligned", "yuv"]
Metric = Literal["psnr", "ssim", "ms-ssim", "lpips", "dists", "vmaf", "flicker", "niqe"]
INPUTS = {"inputs": "data", "val_inputs": "val_data", "test_inputs": "test_data"}
SETS = ("datasets", "val_sets")
INTERVALS = ("validate_every", "checkpoint_every")


class Recipe(Settings):
    """What every run has. Subclass it, or `ImageRecipe` or `VideoRecipe`, to add keys."""

    experiment: ClassVar[str]
    """Names the run folder, and the folder `recipes/<experiment>/` of YAML files."""
    ARCHITECTURES: ClassVar[tuple[str, ...]] = ()
    """The networks that the experiment trains. With none named, `init` may be any."""
    NETWORK_FROM_INIT: ClassVar[bool] = False
    """Whether the network that a recipe file names gives way to that of `init`."""
    COMMAND: ClassVar[str] = "restore"
    """The command that puts the trained model to use."""
    EXAMPLE: ClassVar[str] = "blurred.mp4 restored.mp4"
    """An input and an output for it."""
    WATCHED: ClassVar[str] = "psnr"
    """The validation score that a plateau is seen in: `loss`, where the task's predictions have one."""
    BEST_BY: ClassVar[tuple[str, ...]] = ("psnr",)
    """The default of `best_by`, then any scores that the summary notes beside it."""
    PHASE_KEYS: ClassVar[tuple[str, ...]] = ()
    """Keys that each of the `phases` has too, and that a later layer sets for all of them."""

    # The keys that have each `Mark`. A subclass may also extend these by hand.
    PATHS: ClassVar[tuple[str, ...]] = ()
    FREE_ON_RESUME: ClassVar[frozenset[str]] = frozenset()
    """Keys that change neither what is learned nor what scores mean."""
    WITHOUT_WEIGHTS: ClassVar[tuple[str, ...]] = ()
    """Keys under `network` that can change on a trained one."""
    ASSUMED: ClassVar[tuple[str, ...]] = ()
    """Keys under `network` that the authors' checkpoints do not store. With `init`, only a flag overrules the model."""
    SHAPE_OPTIMIZERS: ClassVar[tuple[str, ...]] = ()
    """Keys that decide which optimisers there are."""
    TASK_KEYS: ClassVar[tuple[str, ...]] = ()
    """Keys that say what a model is trained for. Its file keeps them, and `init` goes on with them."""

    data: Annotated[str, Mark.PATH] = Field(default="builtin", min_length=1)
    """the training data (default: built-in photographs)"""
    datasets: tuple[TrainingSet, ...] = ()
    """several training sets in place of data, as YAML: '[{path: a, weight: 2, downscale: [1, 2]}, {path: b}]'"""
    val_data: OptionalPath = None
    """the validation data (default: the data's own split, or a held-out tenth)"""
    val_sets: tuple[ValidationSet, ...] = ()
    """more validation sets, which are only logged, as YAML: '[{name: Set5, path: a}, {name: Set14, path: b}]'"""
    test_data: Free[OptionalPath] = None
    """data to score the best model on, once, at the end"""
    inputs: OptionalPath = None
    """the degraded side of data, which then holds only the ground truth"""
    val_inputs: OptionalPath = None
    """the same for val_data"""
    test_inputs: Free[OptionalPath] = None
    """the same for test_data"""
    limit_data: Count | None = None
    """train on only this many videos or images"""
    limit_val: Count | None = None
    """validate on only this many videos or images"""
    steps: Count | None = None
    """the run's length in batches; the schedule scales with it"""
    epochs: Epochs | None = None
    """the run's length in passes over the data"""
    batch: Batch = 8
    """samples a step, in total over all processes, in every phase"""
    accumulate: Free[Batch] = 1
    """compute each process's share of a batch in this many parts, to save memory"""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """decides the initialisation and every sample"""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """auto is the fastest that the hardware runs well"""
    init: OptionalPath = None
    """a model whose weights to start from"""
    strict_init: bool = True
    """without it, the recipe's sizes need not be init's, and only the layers that fit are taken"""
    freeze_batch_norm: bool = False
    """batch norms keep their statistics, which small batches would spoil (default: true with --init)"""
    lr: float = Field(default=1e-4, gt=0)
    """the learning rate (with --init, a named recipe's is lowered to suit fine-tuning)"""
    schedule: Schedule = Schedule()
    clip_norm: Annotated[float, Field(gt=0)] | None = None
    """clip each optimiser's gradient to this norm"""
    clip_value: Annotated[float, Field(gt=0)] | None = None
    """clip each element of a gradient to this size"""
    max_loss: float | None = None
    """skip updates with a larger loss; non-finite ones are always skipped"""
    ema: Annotated[float, Field(ge=0, lt=1)] | None = None
    """validate and save an EMA of the weights, with this decay, such as 0.999"""
    protocol: Protocol = "rgb"
    """how scores are computed"""
    crop: Annotated[int, Field(ge=0)] | None = None
    """pixels cut from each border before scoring (default: the network's scale under y, else none)"""
    metrics: Free[tuple[Metric, ...]] = ("psnr", "ssim")
    """of psnr, ssim, ms-ssim, lpips, dists, vmaf, flicker and niqe; psnr is always scored"""
    best_by: str = Field(default="psnr", min_length=1)
    """the validation score that picks the best model: one of the metrics, or loss"""
    lpips: Perceptual = Perceptual()
    vgg_weights: Free[OptionalPath] = None
    """a file with VGG16's ImageNet weights (default: downloaded on first use)"""
    niqe_model: Free[OptionalPath] = None
    """a copy of NIQE's parameters, modelparameters.mat (default: downloaded on first use)"""
    validate_every: Free[int] = Field(default=1000, ge=0)
    """in steps; 0 turns validation off"""
    validate_every_epochs: Epochs | None = None
    """the same, in epochs"""
    validate_first: Free[bool] = True
    """also validate before the first step"""
    checkpoint_every: Free[Count] = 1000
    """in steps"""
    checkpoint_every_epochs: Epochs | None = None
    """the same, in epochs"""
    checkpoint_minutes: Free[float] = Field(default=15, ge=0, le=10**6)
    """also checkpoint when this long has passed without one; 0 turns that off"""
    log_every: Free[Count] = 20
    """in steps"""
    log_images_every: Free[int] = Field(default=500, ge=0)
    """in steps; 0 turns training images off"""
    image_zoom: Free[int] = Field(default=1, ge=1, le=8)
    """magnify logged images this many times"""
    save_results: Free[Literal["none", "tenth", "all"]] = "none"
    """which results of the newest validation, and of the test, are kept whole in samples/"""
    keep_best: Free[Keep] = 3
    """how many of the best checkpoints stay"""
    keep_last: Free[Keep] = 2
    """how many of the latest checkpoints stay"""
    keep_samples: Free[Count] = 10
    """how many images of each kind stay in samples/"""
    workers: Free[Annotated[int, Field(ge=0, le=128)] | None] = None
    """loader processes for each training process (default: up to 1 on a CPU, and up to 8 for a GPU)"""
    frame_memory: Free[float] = Field(default=2, ge=0, le=10**5)
    """gigabytes of decoded frames to keep, over all processes"""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        cls._list_marked_keys()

    @classmethod
    def _list_marked_keys(cls) -> None:
        """Those that this class declares are added to those that it lists or inherits."""
        for mark in Mark:
            listed, own = getattr(cls, mark.value), get_annotations(cls)
            new = [key for key in marked(cls, mark) if key.partition(".")[0] in own and key not in listed]
            setattr(cls, mark.value, type(listed)([*listed, *new]))

    @property
    def scale(self) -> int:
        """How many times larger than its input the network's result is."""
        return int(getattr(getattr(self, "network", None), "scale", 1))

    @property
    def import_path(self) -> str | None:
        """The user's own network, if the recipe names one."""
        return getattr(getattr(self, "network", None), "import_path", None)

    @property
    def smallest_target(self) -> int | None:
        """The side of the smallest patch that a loss sees."""
        return None

    @property
    def training_pixels(self) -> float:
        """About how many pixels the whole run gives the network. 0 if that is not known."""
        return 0

    @property
    def final_lr(self) -> float:
        """A schedule never rises, though a base's `final_lr` may lie above a low `--lr`."""
        return min(self.schedule.final_lr, self.lr)

    def validation_errors(self) -> list[str]:
        """Settings that the network cannot take. They are listed together with the data's problems."""
        return []

    def loss_weights(self) -> dict[str, float]:
        """By term, for those that the recipe sets."""
        return {"lpips": self.lpips.loss_weight} if self.lpips.loss_weight else {}

    def network_arguments(self) -> dict[str, Any]:
        """For the constructor of the experiment's network: the keys under `network`."""
        group = getattr(self, "network", Settings())
        return group.sizes() if isinstance(group, NetworkSettings) else group.model_dump()

    def inherited(self, kept: Mapping[str, Any], told: Collection[str]) -> dict[str, Any]:
        """Those of a model's task keys that still hold, now that the user has set the keys `told`."""
        return dict(kept)

    def degradation_steps(self) -> list[Any]:
        """All that makes an input of ground truth, the experiment's own part too, as steps of `degradation`."""
        return []

    def keys_for(self, steps: list[Any], val_steps: list[Any]) -> dict[str, Any]:
        """The inverse, for a model of another experiment. Only an experiment knows which part is its own."""
        return {}

    def outline(self) -> str:
        return f"{self.steps:,} steps of {self.batch}"

    def in_steps(self, epoch_length: int) -> Self:
        """The recipe as a run stores it: its length, positions and intervals in steps, and the schedule's end fixed."""
        recipe = self.scaled(1 if self.steps else epoch_length)
        steps = self.steps or max(1, round((self.epochs or 0) * epoch_length))
        schedule = recipe.schedule.model_copy(update={"end": recipe.schedule.end or float(steps)})
        resolved = {"steps": steps, "epochs": None, "schedule": schedule}
        for key in INTERVALS:
            if epochs := getattr(self, f"{key}_epochs"):
                resolved |= {key: max(1, round(epochs * epoch_length)), f"{key}_epochs": None}
        return recipe.model_copy(update=resolved)

    def flat(self) -> dict[str, Any]:
        """Values by dotted key."""
        nested = self.model_dump()
        return {key: reduce(getitem, key.split("."), nested) for key in keys_of(type(self))}

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> Self:
        nested: dict[str, Any] = {}
        for key, value in values.items():
            *groups, name = key.split(".")
            reduce(lambda outer, group: outer.setdefault(group, {}), groups, nested)[name] = value
        return cls.model_validate(nested)

    @model_validator(mode="before")
    @classmethod
    def _with_its_own_best_by(cls, values: Any) -> Any:
        is_own = cls.BEST_BY[0] != "psnr" and isinstance(values, dict)
        return {"best_by": cls.BEST_BY[0]} | values if is_own else values

    @model_validator(mode="after")
    def _distinct_val_sets(self) -> Self:
        if len({one.name for one in self.val_sets}) < len(self.val_sets):
            raise ValueError("two of val_sets have the same name. Rename one")
        return self

    @model_validator(mode="after")
    def _one_kind_of_data(self) -> Self:
        if self.datasets and self.data != "builtin":
            raise ValueError("both data and datasets are set. Make the data an entry of datasets")
        return self

    @model_validator(mode="after")
    def _has_a_validation_loss(self) -> Self:
        if self.best_by == "loss" != self.WATCHED:
            raise ValueError(f"{self.experiment} has no validation loss. Set best_by to one of the metrics")
        return self

    @model_validator(mode="after")
    def _plateau_can_be_seen(self) -> Self:
        if self.schedule.kind == "plateau" and not (self.validate_every or self.validate_every_epochs):
            raise ValueError("a plateau schedule needs validation. Raise validate_every, or change schedule.kind")
        if self.schedule.kind == "plateau" and self.schedule.factor >= 1:
            raise ValueError("a plateau schedule needs a schedule.factor below 1")
        return self


Recipe._list_marked_keys()
