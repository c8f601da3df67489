"""The pretend GPU's operations and waits in a run's second step: count_operations.py PRETEND_GPU train ..."""

import json
import sys
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(sys.argv[1]).parent))
pretend = import_module(Path(sys.argv[1]).stem)
pretend.install()
Step = import_module("acutance.engine.step").Step
take_step, counts = Step.__call__, {}


def totals(trainer):
    return {"operations": pretend.used.total(), "waits": pretend.waits.total(), "updates": trainer.state.updates}


def counted(step, trainer, batch):
    before, output = totals(trainer), take_step(step, trainer, batch)
    counts.update({name: total - before[name] for name, total in totals(trainer).items()})
    return output


Step.__call__ = counted
pretend.acutance(*sys.argv[2:], "--stop-at", 2, "--workers", 0, "--validate-first", "false")
print(json.dumps(counts))
