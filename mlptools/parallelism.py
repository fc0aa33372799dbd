"""What this process shows of how the job divides its model among the ranks."""

import contextlib
import gc
import re
import sys
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from mlptools.distributed.ranks import current_group
from mlptools.distributed.torch_group import live_distributed

# What the names of a device mesh's dimensions say.
_DIMENSIONS = {
    "tensor": r"(^|_)(tp|mp)($|_)|tensor|model(_?parallel|$)",
    "pipeline": r"(^|_)pp($|_)|pipe|stage",
    "context": r"cp|sp|context|seq",
}
_OF_OTHER_SAMPLES = r"dp|data|batch|shard|rep|ep$|expert|cp|context"


def loaded(module: str, name: str) -> Any:
    """Return a module's attribute, or an empty tuple, of which nothing is an instance, if it is not imported."""
    return getattr(sys.modules.get(module), name, ())


def live_objects(kind: Any) -> list[Any]:
    """Return this process's instances of a class, of which torch keeps no list."""
    if not (kind and _instances(kind)):
        return []
    gc.collect()  # or an earlier run's model would count
    return _instances(kind)


def mesh_dimensions() -> set[str]:
    """Return the kinds of dimension, such as "tensor", that the device meshes name and spread over several ranks."""
    meshes = live_objects(_mesh_class())
    return {kind for kind in _DIMENSIONS if any(_named_dimensions(meshes, kind))}


def replica_number() -> int:
    """Return the lowest rank of this rank's tensor-parallel group, or its own if it shows none. It never raises."""
    rank = current_group().rank
    with contextlib.suppress(Exception):  # it looks into other libraries' objects, and the ranks are waiting
        if state := megatron_state():
            return rank - int(state.get_tensor_model_parallel_rank())  # such a group has consecutive ranks
        if live_distributed():
            mesh_class, module_class = _mesh_class(), loaded("torch.nn", "Module")
            found = _instances((mesh_class, module_class))
            meshes, modules = (
                [each for each in found if isinstance(each, kind)] for kind in (mesh_class, module_class)
            )
            return min((ranks[0] for ranks in _tensor_parallel_groups(meshes, modules) if ranks), default=rank)
    return rank


def is_earlier_stage() -> bool:
    """Tell whether Megatron shows this rank not to be the end of its pipeline, which alone is sure to have the loss."""
    with contextlib.suppress(AttributeError):  # there is no such state
        state = megatron_state()
        return bool(state.get_pipeline_model_parallel_rank() < state.get_pipeline_model_parallel_world_size() - 1)
    return False


def pipeline_stage() -> int:
    """Return this rank's place in the pipeline, or 0 if it shows none."""
    if state := megatron_state():
        return int(state.get_pipeline_model_parallel_rank())
    for mesh, index in _named_dimensions(live_objects(_mesh_class()), "pipeline"):
        if coordinate := mesh.get_coordinate():
            return int(coordinate[index])
    stages = live_objects(loaded("torch.distributed.pipelining.stage", "_PipelineStageBase"))
    return int(stages[0].group_rank) if stages else 0


def ranks_along(mesh: Any, dimensions: Container[int]) -> tuple[int, ...]:
    """Return the ranks whose places in a mesh differ from this rank's in these dimensions at most."""
    if (coordinate := mesh.get_coordinate()) is None:
        return ()
    along = tuple(slice(None) if index in dimensions else place for index, place in enumerate(coordinate))
    return tuple(mesh.mesh[along].flatten().tolist())


def is_dtensor(tensor: Any) -> bool:
    """Tell whether a tensor is spread over a device mesh."""
    return isinstance(tensor, loaded("torch.distributed.tensor", "DTensor"))


def megatron_state() -> Any:
    """Return Megatron-Core's `parallel_state` if it is initialised, else None."""
    state: Any = sys.modules.get("megatron.core.parallel_state")
    return state if state and state.model_parallel_is_initialized() else None


def has_unknown_parts(model: Any) -> bool:
    """Tell whether ranks may hold different parts of a model under the same names, which its tensors do not show."""
    distributed = live_distributed()
    groups = distributed.distributed_c10d._world.pg_group_ranks.values() if distributed else ()
    return bool(
        any(len(ranks) < distributed.get_world_size() for ranks in groups)
        or "torch.distributed.pipelining" in sys.modules
        or (getattr(model, "tp_size", None) or 1) > 1  # Transformers' own tensor parallelism
        or "pipeline" in mesh_dimensions()
    )


def may_share_samples(model: Any) -> bool:
    """Tell whether some ranks may be parts of one replica, which all get the same samples."""
    modules = live_objects(loaded("torch.nn", "Module")) if model is None else model.modules()
    return bool(
        any(not each.is_fsdps for each in _spans(modules))
        or mesh_dimensions()
        or has_unknown_parts(model)
        or megatron_state()
        or (model is not None and any(getattr(each, "tensor_model_parallel", False) for each in model.parameters()))
    )


def _mesh_class() -> Any:
    return loaded("torch.distributed.device_mesh", "DeviceMesh")


def _instances(kind: Any) -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def _name_of(mesh: Any, index: int) -> str:
    return str(mesh.mesh_dim_names[index]).lower() if mesh.mesh_dim_names else ""


def _named_dimensions(meshes: Iterable[Any], kind: str) -> Iterator[tuple[Any, int]]:
    for mesh in meshes:
        for index, size in enumerate(mesh.shape):
            if size > 1 and re.search(_DIMENSIONS[kind], _name_of(mesh, index)):
                yield mesh, index


class _Span(NamedTuple):
    """A dimension of a mesh that some weight spans."""

    mesh: Any
    dimension: int
    is_split: bool
    is_fsdps: bool


def _tensor_parallel_groups(meshes: Iterable[Any], modules: Iterable[Any]) -> list[list[int]]:
    """Return the ranks along the dimensions that are named for tensor parallelism, else that split weights for it."""
    spans = _spans(modules)
    of_fsdp = [sorted(ranks_along(each.mesh, [each.dimension])) for each in spans if each.is_fsdps]
    unnamed = [
        (each.mesh, each.dimension)
        for each in spans
        if each.is_split and not re.search(_OF_OTHER_SAMPLES, _name_of(each.mesh, each.dimension))
    ]
    dimensions = list(_named_dimensions(meshes, "tensor")) or unnamed
    return [ranks for mesh, index in dimensions if (ranks := sorted(ranks_along(mesh, [index]))) not in of_fsdp]


def _spans(modules: Iterable[Any]) -> set[_Span]:
    modules = list(modules)
    roots = [each for each in modules if isinstance(each, loaded("torch.distributed.fsdp", "FSDPModule"))]
    under_fsdp, spans = {id(each) for root in roots for each in root.modules()}, set()
    for module in modules:
        for weight in filter(is_dtensor, vars(module).get("_parameters", {}).values()):
            for index, placement in enumerate(weight.placements):
                # FSDP's own dimensions come first, and end with its shard.
                is_fsdps = id(module) in under_fsdp and all(each.is_replicate() for each in weight.placements[:index])
                if weight.device_mesh.size(index) > 1:
                    spans.add(_Span(weight.device_mesh, index, not placement.is_replicate(), is_fsdps))
    return spans
