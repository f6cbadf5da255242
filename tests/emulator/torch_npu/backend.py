"""The `torch.npu` module, and the few parts of torch that a backend in Python cannot register."""

from contextlib import nullcontext
from functools import partial
from types import ModuleType, SimpleNamespace

import torch
from torch_npu import hardware


class Event:
    def record(self):
        self._products, self._copies = hardware.products, hardware.copies_started()
        self._done = False

    def synchronize(self):
        """A wait only if no real work is queued behind the event."""
        if not self._done and hardware.products == self._products:
            hardware.wait("event")
        hardware.finish_copies(self._copies)
        self._done = True


class DeviceGuard(nullcontext):
    def __init__(self, *_):
        super().__init__()


def _nothing(*_):
    pass


def _pinned(tensor, *_):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)


def install():
    generator, npu = hardware.generator, ModuleType("torch.npu")
    vars(npu).update(
        Event=Event,
        amp=SimpleNamespace(GradScaler=partial(torch.amp.GradScaler, "npu")),
        current_device=lambda: 0,
        device=DeviceGuard,
        device_count=lambda: 1,
        empty_cache=_nothing,
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        get_device_name=lambda *_: "emulated",
        get_rng_state=lambda *_: generator.get_state(),
        is_available=lambda: True,
        is_bf16_supported=lambda: True,
        is_current_stream_capturing=lambda: False,
        is_initialized=lambda: True,
        manual_seed=generator.manual_seed,
        manual_seed_all=generator.manual_seed,
        set_device=_nothing,
        set_rng_state=lambda state, *_: generator.set_state(state),
        synchronize=lambda *_: hardware.wait("synchronize"),
        _is_in_bad_fork=lambda: False,
        _lazy_init=_nothing,
    )
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("npu", npu)
    torch.autograd.set_multithreading_enabled(False)  # autograd's threads need streams
    vars(torch.accelerator).update(
        current_device_index=lambda: 0, empty_cache=_nothing, set_device_index=_nothing, synchronize=npu.synchronize
    )

    # These two need allocators, which only C++ can register.
    torch.Tensor.pin_memory = _pinned
    deepcopy = torch.Tensor.__deepcopy__
    torch.Tensor.__deepcopy__ = lambda tensor, memo: deepcopy(tensor, memo) if tensor.is_cpu else tensor.clone()
