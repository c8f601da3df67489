"""The `acutance` command. Each subcommand is a module with `run`, imported only once its flags are known to be good."""

import sys
from collections.abc import Sequence
from importlib import import_module

import acutance
from acutance.cli.flags import all_commands, parser_for
from acutance.command_line import exit_status
from acutance.errors import UserError, suggest
from acutance.registry import modules_of

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> None:
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    commands, experiments = all_commands(), modules_of("acutance.experiments")
    purposes = {"train": f"train a model: {', '.join(experiments)}"} | {
        name: one.purpose for name, one in commands.items()
    }
    with exit_status():
        if command in ("-h", "--help"):
            print(f"usage: acutance COMMAND [--help]\n\n{acutance.__doc__}\n")
            print("\n".join(f"  {name:12}{purpose}" for name, purpose in purposes.items()))
        elif command == "--version":
            print(f"acutance {acutance.__version__}")
        elif command == "train":
            _train(experiments, *words or [""])
        elif command in commands:
            flags = parser_for(command).parse_args(words)
            import_module(commands[command].module).run(flags)
        else:
            raise UserError(f"{command} is not a command.{suggest(command, purposes)} They are: {', '.join(purposes)}.")


def _train(experiments: list[str], experiment: str, *flags: str) -> None:
    usage = f"acutance train {'|'.join(experiments)} [--help]"
    if experiment in ("-h", "--help"):
        print(f"usage: {usage}")
    elif experiment in experiments:
        import_module(f"acutance.experiments.{experiment}").main(flags)
    else:
        own = " A script of your own is run with python." * experiment.endswith(".py")
        raise UserError(f"{experiment!r} is not an experiment.{own or suggest(experiment, experiments)} Usage: {usage}")
