"""The import paths and signatures of release 0.1.0, which its experiment files use, and so do people's copies.

Nothing else imports this. It is loaded when a program asks for one of the modules in `_FORMER`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

from ignite.engine import Engine
from tensorboardX import SummaryWriter

from acutance import data, engine, handlers, losses, models, training
from acutance.data.layouts import splits
from acutance.data.scene import Scene
from acutance.data.survey import Survey
from acutance.media.raw_format import RawFormat
from acutance.recipes.base import FORMER_KEYS, Recipe
from acutance.recipes.reading import DOES_NOT_FIT
from acutance.systems import d2csr, deepdeblur, hytip, restormer, vdblr
from acutance.systems.hytip.codec.sources import Source, open_source
from acutance.training.named_network import named_network

# The old `load_data` is handed no survey, so the functions that it calls find theirs here.
_surveys: list[Survey | None] = [None]


class Run(training.Run[Any]):
    def __class_getitem__(cls, recipe: object) -> Any:
        return cls

    def learning_rate(self) -> Callable[[int], float]:
        return self.lr_schedule

    def create_writer(self) -> SummaryWriter:
        return self.writer

    def fit(self, trainer: Engine, best: handlers.BestCheckpoints | None = None) -> None:
        super().fit(trainer)


def start(
    kind: Any, load_data: Any, train: Any, argv: Sequence[str] | None = None, *, run_kind: type[Run] = Run
) -> None:
    def load(recipe: Any, survey: Survey) -> data.Data:
        survey.report(DOES_NOT_FIT, recipe.misfits())
        _surveys.append(survey)
        try:
            return load_data(recipe, survey.cache_bytes)  # type: ignore[no-any-return]
        finally:
            _surveys.pop()

    training.main(kind, load, train, argv, run_kind=run_kind)


def fit_with_standard_handlers(run: Run, trainer: Engine, task: engine.Task) -> None:
    recipe, evaluator = run.recipe, engine.create_evaluator(task, run.metrics, precision=run.recipe.precision)
    run.manage(trainer, evaluator)
    handlers.LearningRateSchedule(run.lr_schedule).attach(trainer)
    if recipe.clip_norm or recipe.clip_value:
        handlers.GradientClipping(recipe.clip_norm, recipe.clip_value).attach(trainer)
    images = handlers.ImageLogger(
        run.writer, run.folder / "samples", keep=recipe.keep_samples, zoom=recipe.picture_zoom
    )
    images.attach(trainer, engine.every(recipe.pictures_every))
    images.attach_validation(trainer, evaluator)
    validation = handlers.Validation(evaluator, run.data.validation, at_start=recipe.validate_first)
    validation.attach(trainer, engine.every(recipe.validate_every))
    best = handlers.BestCheckpoints(run.folder / "checkpoints", recipe.best_by, recipe.keep_best)
    best.attach(trainer, evaluator)
    run.fit(trainer, best)


def create_phased_trainer(run: Run, task: Any) -> Engine:
    recipe = run.recipe
    if isinstance(recipe, hytip.HytipRecipe):
        trainer = run.create_trainer(task, hytip.optimizer_of(recipe, task.modules.parameters()))
        phases = hytip.phases_of(run)
    else:
        build = partial(engine.create_optimizer, recipe.optimizer, lr=recipe.lr, weight_decay=recipe.weight_decay)
        trainer = run.create_trainer(task, {name: build(group) for name, group in task.parameter_groups().items()})
        phases = run.phases
    if phases:
        handlers.Phases(phases).attach(trainer)
    return trainer


def prepare_network(run: Run, network: models.ImageNetwork) -> None:
    if run.recipe.start == "identity" and run.recipe.import_path is None:
        network.start_as_identity()
    run.prepare(network)


def own_network(recipe: Any) -> models.RestorationNetwork:
    network = named_network(recipe)
    if isinstance(recipe, vdblr.VdblrRecipe):
        network.trained_for = network.trained_for or {"shake": recipe.shake.val_speed}
    return network


def window_of(recipe: Any) -> int:
    with Survey.raised_together(_surveys[-1]) as survey, survey.attempt():
        return named_network(recipe).window if recipe.import_path else vdblr.MTU.window
    return vdblr.MTU.window


def choose_splits(recipe: Any, find: Any, find_scored: Any = None, *, val_frames: int | None = None) -> splits.Splits:
    def adapted(find: Any) -> splits.Finder:
        if getattr(find, "func", find) is data.find_data:
            return find  # type: ignore[no-any-return]
        return lambda path, inputs, survey: find(path) if inputs is None else find(path, inputs=inputs)

    with Survey.raised_together(_surveys[-1]) as survey:
        return splits.choose_splits(recipe, survey, adapted(find), adapted(find_scored or find), val_frames=val_frames)


def load_pictures(
    recipe: Any, cache_bytes: int, training: Any, scoring: Any, transforms: Any = (data.flip_and_turn,)
) -> data.Data:
    both = (one if isinstance(one, data.Degradation) else _Function(one, recipe.scale) for one in (training, scoring))
    return _surveyed(cache_bytes, lambda survey: data.load_images(recipe, survey, next(both), next(both), transforms))


def load_clips(recipe: Any, cache_bytes: int) -> data.Data:
    return _surveyed(cache_bytes, partial(hytip.load_videos, recipe))


def _surveyed(cache_bytes: int, load: Callable[[Survey], data.Data]) -> data.Data:
    with Survey.raised_together(_surveys[-1]) as survey:
        survey.cache_bytes = cache_bytes
        return load(survey)


class _Function(data.Degradation):
    """A degradation was any callable. No file can repeat one."""

    def __init__(self, function: Any, scale: int) -> None:
        self._function, self.scale = function, scale

    def __call__(self, picture: Any, box: Any, rng: Any) -> Any:
        return self._function(picture, box, rng)

    def description(self) -> Any:
        return {"name": None}

    def __str__(self) -> str:
        return str(self._function)


class ClipDataset(data.ClipDataset):
    def __init__(
        self,
        scenes: Any,
        *,
        frames: int,
        patch: int,
        shake: Any,
        teacher: bool = True,
        augment: bool = False,
        cache_bytes: int = 0,
        follow: bool = False,
    ) -> None:
        options: dict[str, Any] = {
            "teacher": teacher,
            "augment": augment,
            "cache_bytes": cache_bytes,
            "clean_share": shake.sharp,
        }
        survey = _surveys[-1]
        super().__init__(
            scenes, data.HandheldCamera(shake), frames=frames, patch=patch, follow=follow, survey=survey, **options
        )


class VideoLoader(data.VideoLoader):
    def __init__(
        self,
        scenes: Any,
        window: int,
        shake_speed: float,
        max_frames: int | None = None,
        max_side: int | None = None,
        as_stored: bool = False,
        scene_cuts: bool = False,
    ) -> None:
        self.shake_speed, camera = shake_speed, data.CameraShake(shake_speed, shake_speed)
        super().__init__(scenes, window, camera, max_frames, max_side, as_stored, scene_cuts, _surveys[-1])


for _kind, _names in ((Scene, {"sharp": "target", "blurred": "input"}), (Recipe, FORMER_KEYS)):
    for _former, _name in _names.items():
        setattr(_kind, _former, property(attrgetter(_name)))
Recipe.misfits = lambda recipe: recipe.validation_errors()  # type: ignore[attr-defined]

_FORMER: dict[str, Mapping[str, object]] = {
    "codec": {},
    "codec.sources": {"RawFormat": RawFormat, "Source": Source, "open_source": open_source},
    "data.clips": {"ClipDataset": ClipDataset},
    "data.splits": {"choose_splits": choose_splits},
    "data.videos": {"VideoLoader": VideoLoader},
    "engine.soap": {"SOAP": engine.SOAP},
    "networks.base": {name: getattr(models, name) for name in models.__all__},
    "networks.multiscale": {"MultiScaleNetwork": deepdeblur.MultiScaleNetwork},
    "recipes.d2csr": {"D2csrRecipe": d2csr.D2csrRecipe, "Divergence": d2csr.Divergence},
    "recipes.deepdeblur": {"DeepDeblurRecipe": deepdeblur.DeepDeblurRecipe},
    "recipes.hytip": {"HytipRecipe": hytip.HytipRecipe},
    "recipes.restormer": {"RestormerRecipe": restormer.RestormerRecipe},
    "recipes.vdblr": {"VdblrRecipe": vdblr.VdblrRecipe},
    "runs": {},
    "runs.codec": {
        "CodecRun": Run,
        "create_phased_trainer": create_phased_trainer,
        "create_task": lambda recipe, network, **more_losses: hytip.VideoCoding.from_recipe(
            network, recipe, more_losses
        ),
        "load_clips": load_clips,
    },
    "runs.images": {one.__name__: one for one in (create_phased_trainer, load_pictures, prepare_network)},
    "runs.own_network": {"own_image_network": own_network, "own_network": own_network, "window_of": window_of},
    "runs.run": {"Data": data.Data, "Run": Run},
    "runs.standard": {
        "fit_with_standard_handlers": fit_with_standard_handlers,
        "perceptual_loss": lambda run: {name: loss for name, loss in run.losses.items() if name != "gan"},
    },
    "runs.start": {"start": start},
    "tasks.distances": {"frame_distance": losses.mse_plus_l1, "log_mse": losses.log_mse},
    "tasks.recurrent": {"RecurrentRestoration": training.VideoRestoration},
    "tasks.vdblr": {"frame_distance": losses.mse_plus_l1},
}


class _FormerLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_FORMER[module.__name__.removeprefix("acutance.")])


def spec_of(name: str) -> ModuleSpec | None:
    names = _FORMER.get(name.removeprefix("acutance."))
    return None if names is None else ModuleSpec(name, _FormerLoader(), is_package=not names)
