"""From a recipe's data keys to a training set and the loaders that are scored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from acutance.data.augment import NoisyInput, Transform, flip_and_turn, shuffle_colours
from acutance.data.chains import Chain, chain_of
from acutance.data.clip_dataset import ClipDataset
from acutance.data.degradations import Degradation
from acutance.data.image_loader import ImageLoader
from acutance.data.layouts.finding import find_data
from acutance.data.layouts.splits import Splits, choose_splits
from acutance.data.patch_dataset import PatchDataset
from acutance.data.scene import Scene
from acutance.data.strength import require_degraded_inputs, require_visible_noise
from acutance.data.survey import Survey
from acutance.data.video_loader import VideoLoader
from acutance.errors import UserError
from acutance.recipes.patches import ClipRecipe, ImageRecipe, PatchRecipe, VideoRecipe
from acutance.recipes.shake import Camera
from acutance.recipes.shapes import largest_patch

ScoredLoader = VideoLoader | ImageLoader


@dataclass(frozen=True)
class Data:
    """What `load_data` returns. It is pickled for the other processes."""

    train: Any
    """A dataset for `TrainingLoader`."""
    validation: Iterable[Any] | None = None
    """An `ImageLoader`, a `VideoLoader` or an `EvaluationLoader`."""
    test: Iterable[Any] | None = None
    report: list[str] = field(default_factory=list)
    """Lines for the user."""
    degradation: Degradation | None = None
    """That of validation. The model file keeps it, for `evaluate`."""
    named_validation: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    """More loaders, whose scores are logged beside those of `validation`."""

    @classmethod
    def of(
        cls,
        splits: Splits,
        train: Any,
        to_validate: Callable[[list[Scene]], ScoredLoader],
        test: ScoredLoader,
        degradation: Degradation | None,
    ) -> "Data":
        validation = to_validate(splits.validation)
        named = {name: to_validate(scenes) for name, scenes in splits.named.items()}
        cuts = dict.fromkeys(line for loader in (validation, *named.values()) for line in loader.cuts())
        loaders = validation if splits.validation else None, test if splits.test else None
        return cls(train, *loaders, [*splits.report, *cuts], degradation, named)

    @property
    def is_deep(self) -> bool:
        """Whether any of it has more than 8 bits."""
        return any(getattr(part, "is_deep", False) for part in (self.train, *self.scored()))

    def scored(self) -> list[Iterable[Any]]:
        return [one for one in (self.validation, self.test, *self.named_validation.values()) if one is not None]


def load_images(
    recipe: ImageRecipe,
    survey: Survey,
    degradation: Degradation | None = None,
    val_degradation: Degradation | None = None,
    transforms: Sequence[Transform] = (flip_and_turn,),
) -> Data:
    """Patches to train on, and whole images to score. Pairs are used as they are, and ground truth alone is degraded.

    `val_degradation` stands in for `degradation` in validation, the test and `acutance evaluate`. The steps
    of the recipe's own `degradation` follow either.
    """
    degradation, scoring = _with_recipes(recipe, survey, degradation, val_degradation)
    splits = _splits(recipe, survey, degradation, scoring, None)
    if not survey.is_resumed:
        require_visible_noise((one.sigma for one in transforms if isinstance(one, NoisyInput)), "The training input")
    if recipe.augment and shuffle_colours not in transforms:
        transforms = (*transforms, shuffle_colours)
    shape: dict[str, Any] = {"scale": recipe.scale, "channels": recipe.channels, "survey": survey}
    largest = largest_patch(recipe.shapes)
    patches = PatchDataset(
        splits.train,
        degradation,
        largest.patch,
        transforms=transforms,
        vary=recipe.augment,
        magnify=recipe.magnify,
        natural_colours=recipe.natural_colours,
        cache_bytes=survey.cache_bytes,
        phase=largest.phase,
        **shape,
    )
    validation = partial(ImageLoader, degradation=scoring, max_side=recipe.val_crop, **shape)
    data = Data.of(splits, patches, validation, ImageLoader(splits.test, scoring, **shape), scoring)
    if (
        scoring.description() != degradation.description()
        and recipe.val_data is None
        and any(s.input is None for s in splits.validation)
    ):
        data.report.append(f"Validating on images {scoring}")
    return data


def load_clips(
    recipe: VideoRecipe,
    survey: Survey,
    degradation: Degradation | None = None,
    val_degradation: Degradation | None = None,
    **options: Any,
) -> Data:
    """The same for video: clips to train on, and whole videos to score. `options` go to the recipe's dataset."""
    degradation, scoring = _with_recipes(recipe, survey, degradation, val_degradation)
    splits = _splits(recipe, survey, degradation, scoring, recipe.val_frames)
    options |= {"augment": recipe.augment, "cache_bytes": survey.cache_bytes, "survey": survey}
    shape: dict[str, Any] = {"frames": recipe.frames, "patch": recipe.patch, "channels": recipe.channels}
    scored: dict[str, Any] = {"survey": survey, "deep": True, "channels": recipe.channels}
    if isinstance(recipe, ClipRecipe):
        shape |= {"frames": max(one.frames or 1 for one in recipe.shapes), "patch": max(recipe.patches), "ahead": 0}
        shape |= {"magnify": recipe.magnify, "natural_colours": recipe.natural_colours, "reverse": recipe.augment}
        shape |= {"darken": recipe.darken, "monochrome": recipe.monochrome}
        # Scores do not depend on the training's camera, so `evaluate` repeats them.
        shape["camera"], scored["camera"] = recipe.camera, Camera()
    clips = (recipe.clip_dataset() or ClipDataset)(splits.train, degradation, **shape | options)

    def validation(scenes: list[Scene]) -> VideoLoader:
        return VideoLoader(scenes, None, scoring, recipe.val_frames, recipe.val_crop, **scored)

    return Data.of(splits, clips, validation, VideoLoader(splits.test, None, scoring, **scored), scoring)


def _with_recipes(
    recipe: PatchRecipe, survey: Survey, training: Degradation | None, scoring: Degradation | None
) -> tuple[Degradation, Degradation]:
    scored_steps = recipe.val_degradation or recipe.degradation
    return (
        chain_of(recipe.degradation, recipe.scale, training, survey.is_resumed),
        chain_of(scored_steps, recipe.scale, scoring or training, survey.is_resumed),
    )


def _splits(
    recipe: PatchRecipe, survey: Survey, training: Degradation, scoring: Degradation, val_frames: int | None
) -> Splits:
    for degradation in (training, scoring):
        if degradation.scale != recipe.scale:
            raise UserError(
                f"The degradation has scale {degradation.scale}, and the recipe {recipe.scale}. "
                "Give the recipe's network group a key `scale`, with the degradation's value."
            )
    find = partial(
        find_data,
        blur_folder=recipe.blur_folder,
        folders=recipe.folders,
        scale=recipe.scale,
        stills=isinstance(recipe, ImageRecipe),
        check_sizes=False,
    )
    finders = (partial(find, simulated=str(degradation)) for degradation in (training, scoring))
    splits = choose_splits(recipe, survey, *finders, val_frames=val_frames)
    is_degraded = not isinstance(training, Chain) or training.steps
    if (recipe.pairs_only or not is_degraded) and any(scene.input is None for scene in splits.train):
        remedy = "" if recipe.pairs_only else " Or say how to make inputs, such as --degradation '[jpeg]'."
        raise UserError(
            "This recipe trains on pairs, and the data is only ground truth. Name a dataset of pairs with --data, or "
            f"its inputs with --inputs.{remedy}"
        )
    if not survey.is_resumed:
        require_degraded_inputs(splits, training, scoring)
    if recipe.degradation and all(scene.input is not None for scene in splits.train):
        splits.report.append("Note: the data is pairs, which are used as they are. `degradation` is for ground truth.")
    return splits
