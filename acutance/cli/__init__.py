"""The `acutance` command, which parses its words, calls the library and prints the report."""

import atexit
import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import acutance
from acutance.cli.commands import COMMANDS
from acutance.cli.parsing import parse
from acutance.command_line import Parser, exit_status
from acutance.console import say
from acutance.errors import UserError, suggest
from acutance.options.groups import Printing
from acutance.registry import modules_of

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> None:
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    experiments = modules_of("acutance.experiments")
    purposes = {"train": f"train a model: {', '.join(experiments)}"}
    purposes |= {name: one.purpose for name, one in COMMANDS.items()}
    with exit_status():
        if command in ("-h", "--help"):
            print(f"usage: acutance COMMAND [--help]\n\n{acutance.__doc__}\n")
            print("\n".join(f"  {name:12}{purpose}" for name, purpose in purposes.items()))
        elif command == "--version":
            print(f"acutance {acutance.__version__}")
        elif command == "train":
            _train(experiments, *words or [""])
        elif command in COMMANDS:
            _run(command, words)
        else:
            raise UserError(f"{command} is not a command.{suggest(command, purposes)} They are: {', '.join(purposes)}.")


def program() -> None:
    """`main`, in a process of its own. That ends without taking torch's objects apart, which costs half a second."""
    succeeded = False

    @atexit.register  # As the first, it runs after all others.
    def leave() -> None:
        if succeeded:
            sys.stdout.flush()
            os._exit(0)

    main()
    # The other commands are seldom run for one small file after another.
    succeeded = sys.argv[1:2] in (["restore"], ["compress"], ["decompress"])


def _run(name: str, words: Sequence[str]) -> None:
    command = COMMANDS[name]
    names = " ".join(f"{one.name}..." if one.several else one.name for one in command.arguments)
    parser = Parser(prog=f"acutance {name}", description=command.purpose, usage=f"%(prog)s [flags] {names}")
    arguments, options = parse(parser, command.arguments, command.options, words)
    report = command.run(*arguments, options)
    if isinstance(options, Printing) and options.json:
        say(json.dumps(report.values), result=True)
    elif report.lines:
        say(*report.lines, result=True)


def _train(experiments: list[str], experiment: str, *flags: str) -> None:
    usage = f"acutance train {'|'.join(experiments)} [--help]"
    if experiment in ("-h", "--help"):
        print(f"usage: {usage}")
    elif experiment in experiments:
        import_module(f"acutance.experiments.{experiment}").main(flags)
    else:
        is_script = experiment.endswith(".py")
        hint = " A script of your own is run with python." if is_script else suggest(experiment, experiments)
        raise UserError(f"{experiment!r} is not an experiment.{hint} Usage: {usage}")
