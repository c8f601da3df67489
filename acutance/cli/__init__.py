"""The `acutance` command. Each subcommand is a module with `run`, imported only once its flags are known to be good."""

import sys
from collections.abc import Sequence
from importlib import import_module

import acutance
from acutance.cli.flags import COMMANDS, EXPERIMENTS, parser_for
from acutance.command_line import exit_status
from acutance.errors import UserError, suggest
from acutance.recipes.catalogue import RECIPES
from acutance.recipes.flags import default_recipe, parse_flags
from acutance.recipes.reading import build_recipe, named_recipes, read_layers, refuse_misfits

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> None:
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    with exit_status():
        if command in ("-h", "--help"):
            print(f"usage: acutance COMMAND [--help]\n\n{acutance.__doc__}\n")
            print("\n".join(f"  {name:12}{purpose}" for name, purpose in COMMANDS.items()))
        elif command == "--version":
            print(f"acutance {acutance.__version__}")
        elif command == "train":
            _train(words)
        elif command in COMMANDS:
            flags = parser_for(command).parse_args(words)
            import_module(f"acutance.cli.{command}").run(flags)
        else:
            raise UserError(f"{command} is not a command.{suggest(command, COMMANDS)} They are: {', '.join(COMMANDS)}.")


def _train(words: list[str]) -> None:
    experiment, *flags = words or [""]
    usage = f"acutance train {'|'.join(EXPERIMENTS)} [--help]"
    if experiment in ("-h", "--help"):
        print(f"usage: {usage}")
    elif experiment in EXPERIMENTS:
        _refuse_mistakes(experiment, flags)
        import_module(f"acutance.experiments.{experiment}").main(flags)
    else:
        raise UserError(f"{experiment!r} is not an experiment.{suggest(experiment, EXPERIMENTS)} Usage: {usage}")


def _refuse_mistakes(experiment: str, words: list[str]) -> None:
    """Help and typing mistakes are answered here, since importing the experiment takes seconds."""
    kind = RECIPES[experiment]
    flags = parse_flags(kind, words)
    # Only torch can read the recipe in a checkpoint.
    if (flags.resume is None or flags.recipe is not None) and (
        flags.restart or not (flags.out / "checkpoints").exists()
    ):
        name = flags.recipe or default_recipe(kind, flags.overrides)
        recipe = build_recipe(kind, [*read_layers(kind, name), flags.overrides])
        # A user's own data and phases may have more problems, and the run's check lists them all together.
        brings_more = name not in named_recipes(kind) or flags.overrides.keys() & {*kind.PATHS, "phases", "datasets"}
        if flags.print_config or not brings_more:
            refuse_misfits(recipe)
