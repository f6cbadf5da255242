"""SyncBatchNorm's five kernels, which the CPU lacks. Inputs are (B, C, ...), and statistics (C,)."""

import torch

_LIBRARY = torch.library.Library("aten", "IMPL")


def _other_axes(x):
    return [0, *range(2, x.ndim)]


def _by_channel(values, x):
    return values.view(-1, *[1] * (x.ndim - 2))


def stats(x, eps):
    variance, mean = torch.var_mean(x.float(), _other_axes(x), correction=0)
    return mean, (variance + eps).rsqrt()


def gather_stats_with_counts(x, means, invstds, running_mean, running_var, momentum, eps, counts):
    """`means` and `invstds` are (ranks, C)."""
    total = counts.sum()
    shares = counts[:, None] / total
    mean = (shares * means).sum(0)
    variance = (shares * (invstds**-2 - eps + (means - mean) ** 2)).sum(0)
    running_mean.data.lerp_(mean, momentum)
    running_var.data.lerp_(variance * total / (total - 1), momentum)
    return mean, (variance + eps).rsqrt()


def elemt(x, weight, bias, mean, invstd, eps):
    return ((x - _by_channel(mean, x)) * _by_channel(invstd * weight, x) + _by_channel(bias, x)).to(x.dtype)


def backward_reduce(grad_output, x, mean, invstd, weight, *_):
    sum_dy = grad_output.float().sum(_other_axes(x))
    sum_dy_xmu = (grad_output * (x - _by_channel(mean, x))).sum(_other_axes(x))
    return sum_dy, sum_dy_xmu, sum_dy_xmu * invstd, sum_dy.clone()


def backward_elemt(grad_output, x, mean, invstd, weight, sum_dy, sum_dy_xmu, counts):
    total = counts.sum()
    projection = (x - _by_channel(mean, x)) * _by_channel(invstd**2 * sum_dy_xmu / total, x)
    return ((grad_output - _by_channel(sum_dy / total, x) - projection) * _by_channel(invstd * weight, x)).to(x.dtype)


def install():
    for kernel in (stats, gather_stats_with_counts, elemt, backward_reduce, backward_elemt):
        _LIBRARY.impl(f"batch_norm_{kernel.__name__}", kernel, "PrivateUse1")
