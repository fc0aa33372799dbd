"""The script of docs/walkthrough.md. It learns one number, and only poses as llama31_8b."""

import torch
from toy_model import BATCH_SIZE, SAMPLES_BETWEEN_EVALUATIONS, SETTINGS

import mlptools

RATE, BETA_1, BETA_2, EPSILON, DECAY = 0.0008, 0.9, 0.95, 1e-5, 0.1
DECLARED = SETTINGS | {
    "opt_name": "adamw",
    "opt_base_learning_rate": RATE,
    "opt_adamw_beta_1": BETA_1,
    "opt_adamw_beta_2": BETA_2,
    "opt_adamw_epsilon": EPSILON,
    "opt_adamw_weight_decay": DECAY,
}


class Model:
    """Starts so far from the target that it needs about as many samples as the benchmark's reference."""

    def __init__(self):
        self.weight = torch.tensor(6.45, requires_grad=True)
        self.steps, self.mean, self.square = 0, 0.0, 0.0

    def loss(self):
        return 3 + self.weight**2

    def step(self):
        """Take an AdamW step by hand, since loading torch.optim would double the length of a run."""
        gradient = torch.autograd.grad(self.loss(), self.weight)[0].item() + 0.1 * torch.randn(()).item()
        self.steps += 1
        self.mean += (1 - BETA_1) * (gradient - self.mean)
        self.square += (1 - BETA_2) * (gradient**2 - self.square)
        mean, square = self.mean / (1 - BETA_1**self.steps), self.square / (1 - BETA_2**self.steps)
        self.weight.detach().mul_(1 - RATE * DECAY).sub_(RATE * mean / (square**0.5 + EPSILON))


with mlptools.Run("llama31_8b", org="Acme", platform="box", hyperparameters=DECLARED, cache_cleared=False) as run:
    model = Model()  # entering has seeded torch
    run.start()  # starts the clock; read no data before it
    is_reached = False
    while not is_reached:
        with run.block():
            for _ in range(SAMPLES_BETWEEN_EVALUATIONS // BATCH_SIZE):
                model.step()
                run.advance(BATCH_SIZE)
        with run.evaluation():
            loss = model.loss().item()
            is_reached = run.accuracy(loss)  # true at the benchmark's target
        print(f"loss {loss:.3f}")
    run.stop()
