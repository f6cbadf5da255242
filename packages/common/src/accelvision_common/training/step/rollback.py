"""Undoing what a forward pass has changed: the model's statistics, and the task's state on this process."""

import torch
from torch import Tensor

from accelvision_common.training.task import Task


class Rollback:
    def __init__(self, task: Task) -> None:
        self._task = task
        by_type: dict[torch.dtype, list[Tensor]] = {}
        for buffer in task.statistics():
            by_type.setdefault(buffer.dtype, []).append(buffer)
        self._groups = [_Buffers(buffers) for buffers in by_type.values()]
        self._local_state: dict[str, Tensor] = {}

    def snapshot(self) -> None:
        self._local_state = self._task.local_state()
        for group in self._groups:
            group.snapshot()

    def undo(self) -> None:
        self._task.load_local_state(self._local_state)
        for group in self._groups:
            group.undo()

    def can_undo_on_device(self) -> bool:
        """The device can select between values but not between shapes, such as those of a pool that is filling."""
        return _shapes(self._task.local_state()) == _shapes(self._local_state)

    def undo_unless(self, keep: Tensor) -> None:
        """`undo` if the boolean scalar `keep` is false, without reading it."""
        before = self._local_state
        self._task.load_local_state(
            {
                name: value if value is before[name] else torch.where(keep, value, before[name])
                for name, value in self._task.local_state().items()
            }
        )
        for group in self._groups:
            group.undo_unless(keep)


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


class _Buffers:
    """Buffers of one dtype. Their copies share one flat tensor, so that a single kernel selects for all of them."""

    def __init__(self, buffers: list[Tensor]) -> None:
        self._live = buffers
        sizes = [buffer.numel() for buffer in buffers]
        self._flat_before, self._flat_after = buffers[0].new_empty(2, sum(sizes))
        self._before, self._after = (
            [part.view(buffer.shape) for part, buffer in zip(flat.split(sizes), buffers, strict=True)]
            for flat in (self._flat_before, self._flat_after)
        )

    def snapshot(self) -> None:
        torch._foreach_copy_(self._before, self._live)

    def undo(self) -> None:
        torch._foreach_copy_(self._live, self._before)

    def undo_unless(self, keep: Tensor) -> None:
        torch._foreach_copy_(self._after, self._live)
        self._flat_after.copy_(torch.where(keep, self._flat_after, self._flat_before))
        torch._foreach_copy_(self._live, self._after)
