import hardware
import torch
import torch.distributed as dist


def _done(result):
    future = torch.futures.Future()
    future.set_result(result)
    return torch._C._distributed_c10d._create_work_from_future(future)


class ProcessGroupXla(dist.ProcessGroup):
    """A group in Python, whose barrier waits for nobody."""

    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        self._gloo = dist.ProcessGroupGloo(store, rank, size)

    def getBackendName(self):
        return "xla"

    def _set_group_name(self, name):
        self._name = name

    @property
    def group_name(self):
        return self._name

    def allreduce(self, tensors, options):
        (tensor,) = tensors
        assert tensor.device.type == "xla", "Input tensor is not an XLA tensor"
        hardware.calls.append(("all_reduce", str(tensor.device)))
        copy = tensor.cpu()
        self._gloo.allreduce([copy], options).wait()
        return _done([tensor.copy_(copy)])

    def barrier(self, opts):
        return _done([])


dist.Backend.register_backend("xla", ProcessGroupXla, devices="xla")
