"""One block of memory, seen as a tensor of the device or as one of the host."""

import torch

CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


def on_device(host, into=None):
    """`host`'s memory as a tensor of the device: a new one, or `into`."""
    memory = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), torch.device("npu", 0), memory.nbytes())
    storage.host = memory  # which also keeps it alive
    return _point(torch._C._acc.create_empty_tensor((0,), host.dtype) if into is None else into, storage, host)


def on_host(tensor):
    return _point(torch.empty(0, dtype=tensor.dtype, device="cpu"), tensor.untyped_storage().host, tensor)


def _point(target, storage, like):
    set_storage = torch.ops.aten.set_.source_Storage_storage_offset
    set_storage.redispatch(CPU_KERNEL, target, storage, like.storage_offset(), like.shape, like.stride())
    return target
