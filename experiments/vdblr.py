"""Train the MTU video deblurrer: python experiments/vdblr.py --nproc 8"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

# These packages import torch on first use, so that --help answers at once.
from acutance import data, engine, handlers, losses, training
from acutance.systems import vdblr


def load_data(recipe: vdblr.VdblrRecipe, survey: data.Survey) -> data.Data:
    """Pairs are used as they are. Sharp videos and photographs are blurred by a simulated camera."""
    shake = recipe.shake
    cameras = data.HandheldCamera(shake), data.CameraShake(shake.val_speed, shake.val_speed)
    teacher: dict[str, Any] = {"teacher": recipe.has_teacher, "coarse_teacher": recipe.coarse_teacher}
    return data.load_clips(recipe, survey, *cameras, **teacher, follow=recipe.aligns, clean_share=shake.sharp)


def train(run: training.Run[vdblr.VdblrRecipe]) -> None:
    """Runs on every process."""
    recipe, network = run.recipe, run.build_network(vdblr.MTU)
    distance = losses.log_mse if recipe.loss == "log-mse" else losses.mse_plus_l1
    more_losses = {**run.losses}  # by name, functions of (result, target)
    if recipe.import_path:  # --network has put another in MTU's place
        task: engine.Task = training.VideoRestoration(network, {"image": distance, **more_losses})
    else:
        task = vdblr.VideoDeblurring(
            network,
            side_loss=recipe.side_loss,
            motion_loss=recipe.motion_loss,
            more_losses=more_losses,
            distance=distance,
            cuda_graphs=recipe.cuda_graphs,
        )
    groups, options = task.parameter_groups(), recipe.optimizer_options()
    optimizers = {"image": engine.create_optimizer(recipe.optimizer, groups["image"], recipe.lr, **options)}
    if recipe.has_teacher:
        motion_lr = recipe.lr * recipe.motion_lr_factor
        optimizers["motion"] = engine.create_optimizer("adam", groups["motion"], motion_lr, **options)

    # With stop signals, the NaN guard, EMA, scalar logs and a progress bar.
    trainer, evaluator = run.create_engines(task, optimizers)
    handlers.LearningRateSchedule(run.lr_schedule).attach(trainer)
    if recipe.clip_norm or recipe.clip_value:
        handlers.GradientClipping(recipe.clip_norm, recipe.clip_value).attach(trainer)
    images = handlers.ImageLogger(run.writer, run.folder / "samples", keep=recipe.keep_samples, zoom=recipe.image_zoom)
    images.attach(trainer, engine.every(recipe.log_images_every))
    images.attach_validation(trainer, evaluator)
    validation = handlers.Validation(evaluator, run.data.validation, at_start=recipe.validate_first)
    validation.attach(trainer, engine.every(recipe.validate_every))
    handlers.BestCheckpoints(run.folder / "checkpoints", recipe.best_by, recipe.keep_best).attach(trainer, evaluator)
    run.fit(trainer)  # resumes, keeps the latest checkpoints, and runs the test


def main(argv: Sequence[str] | None = None) -> None:
    training.main(vdblr.VdblrRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
