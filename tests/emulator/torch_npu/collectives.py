"""Several processes: gloo on the same memory. Like NCCL and HCCL, it refuses tensors of the host."""

import warnings
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch_npu import hardware
from torch_npu.memory import on_host

_LIBRARY = torch.library.Library("c10d", "IMPL")


def _run(operator, *args):
    hardware.kernels[operator.__name__] += 1
    _, work = operator(*tree_map_only(Tensor, on_host, args))
    torch._C._distributed_c10d.Work.unbox(work).wait()
    return args[0], work


def _on_the_device_only(collective, tensor, *args, **kwargs):
    if tensor.is_cpu or not tensor.is_contiguous():
        raise RuntimeError("Collectives take contiguous tensors on the device")
    return collective(tensor, *args, **kwargs)


def _join(init_process_group, backend=None, **options):
    return init_process_group("gloo" if backend == "hccl" else backend, **options)


def install():
    with warnings.catch_warnings(action="ignore"):  # that torch has kernels of its own for these
        for name in ("allreduce_", "broadcast_", "allgather_"):
            operator = getattr(torch.ops.c10d, name).default
            _LIBRARY.impl(name, partial(_run, operator), "PrivateUse1", allow_override=True)
    dist.init_process_group = partial(_join, dist.init_process_group)
    dist.barrier = lambda *_, **__: dist.all_reduce(torch.zeros(1, device="npu"))  # as NCCL makes one
    dist.broadcast = partial(_on_the_device_only, dist.broadcast)
    dist.all_reduce = partial(_on_the_device_only, dist.all_reduce)
