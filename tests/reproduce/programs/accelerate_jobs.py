"""Jobs whose loaders come from Accelerate, with and without a fault."""

import accelerate
from torch.utils.data import DataLoader
from watched_jobs import job, main


def accelerated(seedable, size=1001, **options):
    options["use_seedable_sampler"] = seedable
    if hasattr(accelerate, "DataLoaderConfiguration"):
        options = {"dataloader_config": accelerate.DataLoaderConfiguration(**options)}
    return accelerate.Accelerator(cpu=True, **options).prepare(DataLoader(range(size), 8, shuffle=True))


@job()
def accelerates_usual_sampler(run, rank):
    for size in (5, 10, 1001):
        for options in ({}, {"even_batches": False}, {"split_batches": True}, {"dispatch_batches": True}):
            run.watch(loader=accelerated(False, size, **options))


@job()
def accelerates_seedable_sampler(run, rank):
    run.watch(loader=accelerated(True))


@job(per_rank=True)
def seedable_sampler_with_own_streams(run, rank):
    run.watch(loader=accelerated(True))


main()
