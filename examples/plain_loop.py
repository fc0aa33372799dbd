"""Log a plain PyTorch loop with Run: python examples/plain_loop.py"""

from toy_model import SAMPLES_BETWEEN_EVALUATIONS, SETTINGS, Toy

import mlptools

# A real job flushes the page cache first, for instance with mlptools launch --clear-caches.
with mlptools.Run("llama31_8b", org="Example", platform="toy", hyperparameters=SETTINGS, cache_cleared=False) as run:
    model = Toy()
    run.log_optimizer(model.optimizer)
    run.start()
    is_reached = False
    while not is_reached:
        with run.block():
            model.train_block()
            run.advance(SAMPLES_BETWEEN_EVALUATIONS)
        with run.evaluation():
            is_reached = run.accuracy(model.loss())
    run.stop()
