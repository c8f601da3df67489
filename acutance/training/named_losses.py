"""The loss terms that a recipe names."""

from torch import Tensor, nn

from acutance import losses
from acutance.errors import UserError
from acutance.metrics.perceptual import SMALLEST_SIDES
from acutance.metrics.scorer import Scorer
from acutance.metrics.scores import MS_SSIM_SIDE, SSIM_WINDOW
from acutance.models.importing import explain, find_object
from acutance.recipes.base import Recipe


def named_losses(recipe: Recipe, scorer: Scorer) -> dict[str, losses.Loss]:
    """Those with a weight, but for `gan`, which needs a task around it."""
    weights: dict[str, float] = {"lpips": recipe.lpips.loss_weight, **getattr(recipe, "losses", {})}
    terms: dict[str, losses.Loss] = {}
    for name in (name for name in weights if weights[name] and name != "gan"):
        if ":" in name:
            terms[name.rpartition(":")[2]] = _imported(name)
        elif name == "perceptual":
            terms[name] = losses.VGGLoss(vgg_file(recipe))
        else:
            scored = {"lpips": scorer.perceptual, "dists": scorer.dists}
            terms[name] = scored.get(name) or getattr(losses, name.replace("-", "_"))
    return terms


def smallest_sides(recipe: Recipe) -> dict[str, int]:
    """Of a target, by the title of each term that has a limit."""
    backbone, weights = recipe.lpips.backbone, recipe.loss_weights()
    sides = {"lpips": SMALLEST_SIDES[backbone], "ssim": SSIM_WINDOW, "ms-ssim": MS_SSIM_SIDE, "perceptual": 16}
    titles = {"lpips": f"LPIPS with {backbone}"}
    return {titles.get(name, f"The loss {name}"): side for name, side in sides.items() if weights.get(name)}


def vgg_file(recipe: Recipe) -> str | None:
    return recipe.vgg_weights or (recipe.lpips.weights if recipe.lpips.backbone == "vgg" else None)


def _imported(path: str) -> losses.Loss:
    found, _ = find_object(path)
    try:
        loss = found() if isinstance(found, type) else found
    except Exception as error:  # The user's code can raise anything.
        raise UserError(f"The loss {path} cannot be built without arguments: {explain(error)}.") from None
    if not callable(loss):
        raise UserError(f"The loss {path} is no function of (result, target), and no class of such.")

    def checked(result: Tensor, target: Tensor) -> Tensor:
        value = (loss.to(result.device) if isinstance(loss, nn.Module) else loss)(result, target)
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise UserError(f"The loss {path} must return one number as a tensor. End it with .mean().")
        return value

    return checked
