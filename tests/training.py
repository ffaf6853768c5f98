"""What holds for every training script."""

import torch

from models.training import Run


def assert_resumes(new_trainer, folder):
    """A run that is stopped and started again ends with the very weights of one that is not."""

    def train(name, steps):
        trainer = new_trainer()
        Run(folder / name, trainer.network, 1, trainer.parts).train(steps, trainer.advance, dict)
        return torch.nn.utils.parameters_to_vector(trainer.network.parameters())

    halfway = train("stopped.pt", 2)
    assert torch.equal(train("stopped.pt", 4), whole := train("whole.pt", 4))
    assert not torch.equal(halfway, whole)
