"""Autocast by CUDA's own lists of operators, which are read from a header that torch ships."""

import re
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_KEY = "AutocastPrivateUse1"
_LISTED, _OTHERS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")


def _is_eligible(value):
    return isinstance(value, Tensor) and value.is_floating_point() and not value.is_cpu


def _run(operator, policy, *args, **kwargs):
    lower = torch.get_autocast_dtype("npu")
    all_lower = all(value.dtype == lower for value in tree_leaves((args, kwargs)) if _is_eligible(value))
    dtype = lower if policy == "LOWER_PRECISION_FP" or (policy == "PROMOTE" and all_lower) else torch.float32
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))):
        args, kwargs = tree_map_only(_is_eligible, lambda tensor: tensor.to(dtype), (args, kwargs))
        return operator(*args, **kwargs)


def install():
    _OTHERS.fallback(torch.library.fallthrough_kernel, _KEY)
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    for policy in ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE"):
        macro = re.search(rf"#define AT_FORALL_{policy}\(_\)(.*?)\n\n", header, re.S)[1]
        for name, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", macro):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            _LISTED.impl(operator, partial(_run, operator, policy), _KEY)
