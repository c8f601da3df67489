"""Each experiment's kind of recipe, for those who must not import the experiment, and torch with it."""

from acutance.recipes.base import Recipe
from acutance.recipes.d2csr import D2csrRecipe
from acutance.recipes.deepdeblur import DeepDeblurRecipe
from acutance.recipes.hytip import HytipRecipe
from acutance.recipes.restormer import RestormerRecipe
from acutance.recipes.vdblr import VdblrRecipe

_KINDS: tuple[type[Recipe], ...] = (VdblrRecipe, RestormerRecipe, DeepDeblurRecipe, D2csrRecipe, HytipRecipe)
RECIPES = {kind.experiment: kind for kind in _KINDS}
