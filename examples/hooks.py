"""Log a run from separate hooks, as code such as Megatron's has them: python examples/hooks.py"""

from toy_model import SAMPLES_BETWEEN_EVALUATIONS, SETTINGS, Toy

import mlptools

mlptools.setup_dist(device="cpu")
# A real job flushes the page cache first, for instance with mlptools launch --clear-caches.
run = mlptools.Run("llama31_8b", org="Example", platform="toy", hyperparameters=SETTINGS, cache_cleared=False)

run.open()  # when the process starts
model = Toy()
run.log_optimizer(model.optimizer)
run.start()  # before the first batch is read

is_reached = False
while not is_reached:
    run.begin_block()
    model.train_block()
    run.advance(SAMPLES_BETWEEN_EVALUATIONS)
    run.end_block()

    run.begin_evaluation()
    is_reached = run.accuracy(model.loss())
    run.end_evaluation()

run.stop()
run.close()
mlptools.cleanup_dist()
