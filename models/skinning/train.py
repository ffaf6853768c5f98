"""Train the skinning network. The same command resumes a run that was stopped.

python -m models.skinning.train
torchrun --nproc-per-node 4 -m models.skinning.train
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from supple.skinning.network import SkinningNetwork
from supple.skinning.objective import conflict_free_mix
from supple.skinning.settings import MOST_HANDLES
from supple.skinning.trained import network_bytes

from .dataset import TRAINING_SET
from .losses import Batch, draw_batch, losses, sample_fields
from .validation import Validation

_REMIX = 8  # steps between solves of ConFIG, each of which takes a backward pass per loss


@dataclass(frozen=True)
class Recipe:
    steps: int = 16_000
    batch: int = 4  # shapes a step, on each process
    rate: float = 2e-3
    seed: int = 0
    config: bool = True
    normalise: bool = True


class Trainer:
    def __init__(self, recipe: Recipe, shapes: Batch, device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.shapes, self.device, self.step = recipe, shapes, device, 0
        self.network = SkinningNetwork().to(device)
        parameters = list(self.network.parameters())
        wide = {parameter for parameter in parameters if parameter.ndim == 2 and min(parameter.shape) >= 16}
        self.optimisers = [
            Muon([part for part in parameters if part in wide]),
            torch.optim.AdamW([part for part in parameters if part not in wide], betas=(0.9, 0.98), weight_decay=0.0),
        ]
        self.products = torch.zeros(3, 3, device=device)  # of the losses' gradients, averaged over steps

    def advance(self) -> Tensor:
        """Take one step, and return its losses."""
        recipe, done = self.recipe, self.step / self.recipe.steps
        rank = distributed.get_rank() if distributed.is_initialized() else 0
        random = torch.Generator().manual_seed((recipe.seed * 1024 + rank) * 1_000_003 + self.step)
        batch = {name: part.to(self.device) for name, part in draw_batch(self.shapes, recipe.batch, random).items()}
        count = 16 if self.step % 3 else int(torch.randint(4, MOST_HANDLES + 1, (), generator=random))
        fields = sample_fields(self.network, batch, count)
        values = losses(fields.normalised() if recipe.normalise else fields, min(2 * done, 1.0), random)

        parameters = list(self.network.parameters())
        if recipe.config and self.step % _REMIX == 0:
            gradients = torch.stack([self._gradient(value, keep=True) for value in values])
            self.products.lerp_(gradients @ gradients.T, 0.2 if self.step else 1.0)
        gradient = self._gradient(values @ conflict_free_mix(self.products) if recipe.config else values.sum())
        for parameter, part in zip(parameters, gradient.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = part.view_as(parameter)
        clip_grad_norm_(parameters, 1.0)
        self.step += 1
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = recipe.rate * min(
                self.step / min(50, recipe.steps / 10), 1.0, 1.4 * (1 - done)
            )
            optimiser.step()
        return values.detach()

    def save(self, path: Path) -> None:
        state = {"step": self.step, "products": self.products, "network": self.network.state_dict()}
        torch.save(state | {"optimisers": [each.state_dict() for each in self.optimisers]}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)

    def load(self, path: Path) -> None:
        state = torch.load(path, self.device)
        self.step, self.products = state["step"], state["products"]
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def _gradient(self, loss: Tensor, keep: bool = False) -> Tensor:
        parts = torch.autograd.grad(loss, list(self.network.parameters()), retain_graph=keep, materialize_grads=True)
        gradient = parameters_to_vector(part.contiguous() for part in parts).nan_to_num(0.0, 0.0, 0.0)
        if distributed.is_initialized():
            distributed.all_reduce(gradient)
            gradient /= distributed.get_world_size()
        return gradient


class Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal. torch's own works in bfloat16, which most CPUs only emulate."""

    def __init__(self, matrices: list[torch.nn.Parameter]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix)).lerp_(matrix.grad, 0.05)
            tall, update = matrix.shape[0] > matrix.shape[1], matrix.grad.lerp(momentum, 0.95)
            update = (update.T if tall else update) / (update.norm() + 1e-12)
            for _ in range(5):
                square = update @ update.T
                update = torch.addmm(
                    update, square.addmm(square, square, beta=-4.775, alpha=2.0315), update, beta=3.4445
                )
            matrix.mul_(1 - 0.03 * group["lr"])
            matrix.add_(update.T if tall else update, alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in asdict(Recipe()).items():
        kind = {"action": argparse.BooleanOptionalAction} if isinstance(default, bool) else {"type": type(default)}
        parser.add_argument(f"--{name}", default=default, **kind)
    parser.add_argument("--shapes", type=Path, default=TRAINING_SET)
    parser.add_argument("--checkpoint", type=Path, default=TRAINING_SET.with_name("run.pt"))
    arguments = vars(parser.parse_args())
    checkpoint, shapes = arguments.pop("checkpoint"), np.load(arguments.pop("shapes"))

    torch.set_flush_denormal(True)  # far tails of the attention otherwise slow a CPU severalfold
    device = (
        torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if torch.cuda.is_available() else torch.device("cpu")
    )
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    trainer = Trainer(Recipe(**arguments), {name: torch.from_numpy(shapes[name]) for name in shapes}, device)
    if checkpoint.exists():
        trainer.load(checkpoint)
    validation = Validation() if int(os.environ.get("RANK", 0)) == 0 else None
    steps = trainer.recipe.steps
    while trainer.step < steps:
        start, stretch = time.monotonic(), min(max(steps // 40, 100), steps - trainer.step)
        mean = torch.stack([trainer.advance() for _ in range(stretch)]).mean(0)
        if validation:
            trainer.save(checkpoint)
            checkpoint.with_suffix(".safetensors").write_bytes(network_bytes(trainer.network))
            row: dict[str, float] = {"step": trainer.step, "seconds": round(time.monotonic() - start)}
            row |= {
                name: round(float(value), 4)
                for name, value in zip(("elastic", "smooth", "orthogonal"), mean, strict=True)
            }
            line = json.dumps(row | validation.measure(trainer.network))
            print(line, flush=True)
            with checkpoint.with_suffix(".jsonl").open("a") as curves:
                print(line, file=curves)


if __name__ == "__main__":
    main()
