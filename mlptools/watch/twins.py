"""Find pipeline stages and shards that start with equal weights, since each rank has filled its own from one stream."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import torch

from mlptools.parallelism import is_dtensor, megatron_state, pipeline_stage
from mlptools.watch.fingerprints import digest

_VALUES_COMPARED = 1024
_FEWEST_DIFFERENT = 3  # zeros, ones and an identity are rightly equal everywhere
_LONGEST_NAME = 48
_NUMBERS = {"stage": "the stage's number", "shard": "the shard's number"}


class Part(msgspec.Struct, array_like=True):
    """The first random weight of a rank's stage or shard. Ranks with the same `place` hold copies of it."""

    kind: str
    place: str
    name: str
    values: str


def parts_of(model: torch.nn.Module) -> list[Part]:
    """Return what stands for this rank's stage, and for its shard if it has one."""
    weights = {name: each for name, each in model.named_parameters() if each.requires_grad}
    # The first and the last stage may both hold the embedding.
    tables = {id(each.weight) for each in model.modules() if isinstance(each, torch.nn.Embedding)}
    stage = pipeline_stage()
    stages = ((name, stage) for name, each in weights.items() if id(each) not in tables and "embed" not in name)
    shards = ((name, shard) for name, each in weights.items() if (shard := _place_of_shard(each)))
    parts = []
    for kind, candidates in (("stage", stages), ("shard", shards)):
        for name, place in candidates:
            if values := _random_values(weights[name]):
                short_name = name.encode("ascii", "replace").decode()[-_LONGEST_NAME:]
                parts.append(Part(kind, digest([name, place] if kind == "stage" else place), short_name, values))
                break
    return parts


def twin_problems(everyones: Sequence[Sequence[Part]]) -> Iterator[str]:
    """Describe the first two ranks whose stages are twins, and the first two whose shards are."""
    for kind, number in _NUMBERS.items():
        firsts: dict[str, tuple[int, Part]] = {}
        for rank, part in ((rank, part) for rank, parts in enumerate(everyones) for part in parts if part.kind == kind):
            first_rank, first = firsts.setdefault(part.values, (rank, part))
            if first.place != part.place:
                names = first.name if first.name == part.name else f"{first.name} and {part.name}"
                yield (
                    f"the {kind}s on ranks {first_rank} and {rank} are twins: they start with the same weights "
                    f"({names}); build each {kind} under `with run.seeded_for({number})`"
                )
                break


def _place_of_shard(weight: Any) -> list[int]:
    """Return which shard of a weight this rank holds, or nothing if it is not known to be split."""
    if is_dtensor(weight):
        places = zip(weight.placements, weight.device_mesh.get_coordinate() or (), strict=False)
        return [place for placement, place in places if not placement.is_replicate()]
    state = getattr(weight, "tensor_model_parallel", False) and megatron_state()
    return [state.get_tensor_model_parallel_rank()] if state else []


def _random_values(weight: Any) -> str | None:
    """Return the fingerprint of a matrix's first values, or None if it has none that look drawn at random."""
    if torch.nn.parameter.is_lazy(weight):
        return None
    local = (weight.to_local() if is_dtensor(weight) else weight).detach()
    if type(local) is not torch.Tensor or local.is_meta or local.ndim < 2 or not local.numel():
        return None
    rows = -(-_VALUES_COMPARED // local[0].numel())
    values = local[:rows].cpu().flatten()[:_VALUES_COMPARED].tolist()
    return digest(values) if len(set(values)) >= _FEWEST_DIFFERENT else None
