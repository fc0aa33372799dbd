"""What every simulated device has: a current index, queued work, generators and collectives.

Queued work takes real time. As on a stream of its own, only a wait for its device waits for it, and no collective does.
"""

import os
import time
import warnings

import torch
import torch.distributed as dist
from sitecustomize import COUNT, KIND, library

count = int(COUNT)
generators = tuple(torch.Generator() for _ in range(count))
calls = []  # waits for a device, collectives and new communicators, in their order
is_lazy = KIND in ("hpu", "xla") or "SIMULATED_LAZY" in os.environ  # queued work starts only at a step's mark

_queues = [[] for _ in range(count)]
_KEY = {"npu": "PrivateUse1"}.get(KIND, KIND.upper())
_kernels = {name: torch.library.Library(name, "IMPL") for name in ("aten", "c10d")}


class Work:
    """Queues `seconds` of work on the current device. `end` is when it finishes, and None until it has started."""

    def __init__(self, seconds):
        self.seconds, self.end = seconds, None
        _queues[torch.empty(1, device=KIND).device.index].append(self)
        if not is_lazy:
            launch()


def launch():
    for queue in _queues:
        end = time.time()
        for work in queue:
            work.end = work.end or end + work.seconds
            end = max(end, work.end)


def wait(index=None):
    """Wait for the work that has started on a device, which opens a context there."""
    index = library.get_index() if index is None else index
    calls.append(("wait", index))
    library.open_context(index)
    time.sleep(max([0, *(work.end - time.time() for work in _queues[index] if work.end)]))


def select(index):
    if not 0 <= index < count:
        raise RuntimeError("invalid device ordinal")
    if index != library.get_index():  # as in torch 2.6, choosing device 0 leaves no trace
        library.open_context(index)
    library.set_index(index)


def seed_all(seed):
    for generator in generators:
        generator.manual_seed(seed)


def initial_seed():
    return generators[library.get_index()].initial_seed()


def get_rng_state():
    return generators[library.get_index()].get_state()


def set_rng_state(state):
    generators[library.get_index()].set_state(state)


def opened():
    return [index for index in range(count) if library.has_context(index)]


def _draw(name):
    def kernel(tensor, *bounds, generator=None):
        drawn = getattr(torch.empty_like(tensor, device="cpu"), name)(
            *bounds, generator=generators[tensor.device.index]
        )
        return tensor.copy_(drawn)

    return kernel


def _backend(group, tensor, name, *more):
    """Return the group's backend for a tensor's device. torch raises if it has none."""
    calls.append((name, str(tensor.device), *more))
    return dist.ProcessGroup.unbox(group)._get_backend(tensor.device)


def _through_host(tensors, start, dtype=None):
    copies = [tensor.cpu().to(dtype or tensor.dtype) for tensor in tensors]
    work = start(copies)
    work.wait()
    for tensor, copy in zip(tensors, copies, strict=True):
        tensor.copy_(copy)
    return work.boxed()


def _note_operation(group, tensors, options):
    """Keep the kind of a reduction, which torch 2.6 hides from a kernel that is written in Python."""
    global _operation
    _operation = options.reduceOp
    return _dispatch_all_reduce(group, tensors, options)


def _all_reduce(tensors, group, *_):
    options, backend = dist.AllreduceOptions(), _backend(group, tensors[0], "all_reduce")
    options.reduceOp = _operation
    dtype = torch.float32 if KIND == "hpu" else None  # HCCL reduces every type so
    return tensors, _through_host(tensors, lambda copies: backend.allreduce(copies, options), dtype)


def _broadcast(tensors, group, root, *_):
    options, backend = dist.BroadcastOptions(), _backend(group, tensors[0], "broadcast")
    options.rootRank = root
    return tensors, _through_host(tensors, lambda copies: backend.broadcast(copies, options))


def _all_gather(outputs, inputs, group, *_):
    backend = _backend(group, inputs[0], "all_gather")
    return outputs, _through_host(outputs[0], lambda copies: backend.allgather([copies], [inputs[0].cpu()]))


def _barrier(tensor, group, device_ids, *_):
    return _backend(group, tensor, "barrier", device_ids).barrier().boxed()


_dispatch_all_reduce, dist.ProcessGroup.allreduce = dist.ProcessGroup.allreduce, _note_operation
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # torch has kernels of its own for some devices' collectives
    for _name in ("uniform_", "normal_"):
        _kernels["aten"].impl(_name, _draw(_name), _KEY)
    _collectives = {"allreduce_": _all_reduce, "broadcast_": _broadcast, "allgather_": _all_gather, "barrier": _barrier}
    for _name, _kernel in _collectives.items():
        _kernels["c10d"].impl(_name, _kernel, _KEY)
        _kernels["c10d"].impl(_name, torch.library.fallthrough_kernel, f"Autograd{_KEY}")
