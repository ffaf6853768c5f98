"""Train Retarget's network on a folder of BVH. The same command resumes a run that was stopped.

python -m models.retarget.train FOLDER
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import softplus

from supple.learned.fitting.body import POINT_JOINTS
from supple.learned.fitting.network import Estimate, KinematicNetwork, Observation, State
from supple.learned.fitting.trained import FORMAT_VERSION
from supple.rig.kinematics import Pose

from ..training import Descent, Run, quicken, recipe_parser, training_device
from . import losses
from .batches import Batch, Batches
from .dataset import read_takes
from .scenarios import validation_figures

OBJECTIVES = ("autoencoder", "cycle", "adversarial")  # each adds to the one before


@dataclass(frozen=True)
class Recipe:
    steps: int = 3000
    batch: int = 32
    rate: float = 3e-3
    seed: int = 0
    objective: str = "adversarial"


class Trainer:
    def __init__(self, recipe: Recipe, batches: Batches, device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.batches, self.device = recipe, batches, device
        self.network, self.critic = KinematicNetwork().to(device), losses.Discriminator().to(device)
        quicken(self.network, device)
        self.descent = Descent(self.network, recipe.rate, recipe.steps)
        self.critic_optimiser = torch.optim.Adam(self.critic.parameters(), 1e-4, betas=(0.5, 0.999))
        self.parts = {"descent": self.descent, "critic": self.critic, "critic_optimiser": self.critic_optimiser}

    def advance(self, step: int) -> dict[str, Tensor]:
        torch.manual_seed(self.recipe.seed * 1_000_003 + step)
        with self.device:
            batch = self.batches.draw(self.recipe.batch, causal=step % 5 < 3)
        observed, truth = batch.observed, batch.truth
        # The first few of the batch go to one another's bodies and back; the others stay on their own.
        away = 0 if self.recipe.objective == "autoencoder" else 3 * self.recipe.batch // 8
        targets = torch.cat([batch.lengths[:away].roll(1, 0), batch.lengths[away:]])
        estimate = self.network(observed, targets, self._used_state(observed) if step % 4 == 0 else None)
        home = self._brought_back(estimate, batch, away) if away else estimate.pose

        weights = 0.04 / (0.015 + batch.noise)  # or else the noisiest stretches would be all that counts
        misplaced = losses.distances(estimate.points - batch.points) * observed.seen[:, None]
        values = {
            "reconstruction": (weights * losses.reconstruction(home, truth, observed.causal)).mean(),
            "points": (weights * misplaced.mean((1, 2))).mean(),
            "contact": 0.04 * losses.contact(estimate.contacts, batch.contacts),
            "twist": 0.1 * losses.twist(estimate.pose),
            "smoothing": 0.01 * losses.smoothing(estimate.pose),
        }
        if self.recipe.objective == "adversarial":
            self._train_critic(estimate.pose.joints[:away].detach(), targets[:away], batch)
            values["adversary"] = 0.001 * softplus(-self.critic(estimate.pose.joints[:away], targets[:away])).mean()
        self.descent.step(torch.stack(list(values.values())).sum(), step)
        return values

    def _used_state(self, observed: Observation) -> State:
        """Stretches are short and clips long, so the network must also work from a memory that is already full."""
        count = len(observed.points)
        with torch.no_grad():
            return self.network(observed, torch.ones(count, 9, device=self.device), None, slice(-12, None)).state

    def _brought_back(self, estimate: Estimate, batch: Batch, away: int) -> Pose:
        there, first = estimate.pose, batch.observed
        seen = torch.ones_like(first.seen[:away])
        again = Observation(there.joints[:away, :, POINT_JOINTS], seen, first.centred[:away], first.causal)
        back = self.network(again, batch.lengths[:away]).pose
        return Pose(torch.cat([back.rotations, there.rotations[away:]]), torch.cat([back.joints, there.joints[away:]]))

    def _train_critic(self, fakes: Tensor, lengths: Tensor, batch: Batch) -> None:
        """Only while it is fooled often enough, as in the paper."""
        verdicts = self.critic(fakes, lengths)
        if verdicts.sigmoid().mean() > 0.3:
            real = self.critic(batch.truth.joints[: len(fakes)], batch.lengths[: len(fakes)])
            self.critic_optimiser.zero_grad()
            (softplus(verdicts) + softplus(-real)).mean().backward()
            self.critic_optimiser.step()


def main() -> None:
    parser = recipe_parser(Recipe(), __doc__, Path("out/retarget/run.pt"), objective=OBJECTIVES)
    parser.add_argument("folder", type=Path)
    arguments = vars(parser.parse_args())
    folder, checkpoint, device = arguments.pop("folder"), arguments.pop("checkpoint"), training_device()
    takes, held_out = read_takes(folder, "training"), read_takes(folder, "validation")
    if not takes:
        parser.error(f"{folder} has no BVH of a humanoid, a second or longer")
    trainer = Trainer(Recipe(**arguments), Batches(takes, device), device)
    run = Run(checkpoint, trainer.network, FORMAT_VERSION, trainer.parts)
    run.train(trainer.recipe.steps, trainer.advance, lambda: validation_figures(trainer.network, held_out))


if __name__ == "__main__":
    main()
