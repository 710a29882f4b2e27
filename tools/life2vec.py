"""The PyTorch side of life2vec: the module that exports carry, its optimizer, and the example's population.

As a script, it is the peer that bench/run times, and prints a line of JSON per update.
"""

import argparse
import json
import resource
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py
import torch

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples/life-sequences"
sys.path += [str(ROOT / "src/export"), str(EXAMPLES)]
modeling = import_module("modeling_life2vec")
Population = import_module("make_population").Population

EXEMPT = ("bias", "norm", "age", "abspos", "token", "decoder.g")  # from decay, as life-sequencing-dutch matches them


def read_rows(path: Path, first: int = 0, end: int | None = None) -> dict[str, Any]:
    with h5py.File(path) as file:
        return {name: torch.from_numpy(array[first:end]) for name, array in file.items()}


def adamw(model: Any, decay: float, **settings: Any) -> Any:
    named = dict(model.named_parameters())
    exempt = [value for name, value in named.items() if any(part in name for part in EXEMPT)]
    others = [value for name, value in named.items() if not any(part in name for part in EXEMPT)]
    return torch.optim.AdamW(
        [{"params": others}, {"params": exempt, "weight_decay": 0}], weight_decay=decay, **settings
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=json.loads)
    parser.add_argument("rows", type=Path)
    parser.add_argument("precision", choices=("bf16", "fp32"))
    parser.add_argument("batch", type=int)
    parser.add_argument("updates", type=int)
    arguments = parser.parse_args()
    model = modeling.Life2Vec(modeling.Config(**arguments.config))
    optimizer = adamw(model, 0.01, lr=1e-4, eps=1e-6, fused=True)
    for update in range(arguments.updates):
        batch = read_rows(arguments.rows, update * arguments.batch, (update + 1) * arguments.batch)
        started = time.time()
        with torch.autocast("cpu", torch.bfloat16, enabled=arguments.precision == "bf16"):
            loss = model.losses(batch)[0]
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        step = {"started": started, "seconds": time.time() - started, "tokens": int(batch["padding_mask"].sum())}
        print(json.dumps({**step, "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}), flush=True)


if __name__ == "__main__":
    main()
