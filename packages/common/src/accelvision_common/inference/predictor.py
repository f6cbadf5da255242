"""What a task gives inference. The task does mathematics; batches, threads, inputs and files are handled here."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import torch
from PIL import Image
from torch import Tensor, nn

from accelvision_common.config.settings import DeviceLike
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.devices.selection import choose_device
from accelvision_common.inference.batching import Job, Size, max_batch_size, plan_jobs, run_batched
from accelvision_common.inference.conversion import Converter
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Inputs, Source
from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.inference.threads import map_in_threads, replicate, worker_count
from accelvision_common.nn.cpu.layers import fast_twin
from accelvision_common.storage.outputs import Outputs
from accelvision_common.training.task import Scorer

Item = TypeVar("Item")
Result = TypeVar("Result")
Context = TypeVar("Context")

VIDEO = "{}.mp4"


@dataclass(frozen=True)
class Prepared(Generic[Context]):
    """One item, ready for the network."""

    inputs: Sequence[Batch]
    """Named tensors with a batch axis, for each pass that the item needs: one for each scale, say, or each face."""
    context: Context
    """What `postprocess` needs to know of the item, such as its size."""


@dataclass(frozen=True, kw_only=True)
class OnnxSpec:
    """How `export` traces the network, and what the file says of itself."""

    examples: Sequence[Mapping[str, Tensor]]
    """Named inputs. They should differ along each of `free_axes`, and the first must exceed 1 along them."""
    free_axes: Mapping[str, Mapping[int, str]]
    outputs: Sequence[str]
    metadata: Mapping[str, Any]
    """How to prepare inputs and read outputs. Stored as JSON under `accelvision`, with the task's name."""


class FrameRecord(NamedTuple):
    number: int
    time: float
    """Seconds from the start of the clip."""
    data: Any
    """What `write_frame` gave."""


@runtime_checkable
class Tracker(Protocol):
    """A predictor whose result for a frame builds on that for the frame before."""

    def track(self, item: Any, time: float, previous: FrameRecord | None) -> Any:
        """Stands in for `predict`. All that is carried over is in `previous`, so that a stopped clip can continue."""


@dataclass(frozen=True)
class Execution:
    """How the command runs the network. It changes the results by rounding only."""

    batch_size: int | None = None
    """Default: what suits the inputs and the device."""
    dtype: torch.dtype = torch.float32


@dataclass(frozen=True)
class NoOptions:
    pass


class Predictor(ABC, Generic[Item, Result]):
    """A network, with the way from an item (an image, say) to its result and the result's files.

    `load`, `predict`, `evaluate`, `export` and validation all go through it. Its methods may run in several threads
    at once, so they must not change it.
    """

    converter: ClassVar[Converter[Any]]
    """Reads the task's models."""
    options_type: ClassVar[type[Any]] = NoOptions
    """A dataclass with defaults. Its fields are filled from the command's arguments of the same names."""
    output_patterns: tuple[str, ...] = ()
    """The files that `write` makes for every input, such as "{}.png". They are checked before any work."""
    clip_patterns: tuple[str, ...] = ()
    """The same for `write_clip`."""
    execution = Execution()
    replicate_on_cpu: ClassVar[bool] = False
    """What the network takes is small whatever the image, so each thread may always have a copy of it."""

    network: nn.Module
    """In eval mode. A plain module, to which `torch.func` and the like apply."""

    def __init__(self, network: nn.Module, spec: Any, options: Any = None) -> None:
        self.network, self.spec = network, spec
        self._twin: tuple[list[tuple[nn.Module, bool]], nn.Module] | None = None
        self._network_lock: AbstractContextManager[object] = nullcontext()
        self.configure(options or self.options_type())

    # What a task defines.

    @classmethod
    @abstractmethod
    def build(cls, model: Any, options: Any) -> Self:
        """From the task's `BaseStoredModel` model, on the CPU."""

    def configure(self, options: Any) -> None:
        """Extend this to check the options, and to derive from them what the other methods need."""
        self.options = options

    def setup(self) -> None:
        """Load what else is needed and is otherwise loaded at first use. Called before the threads start."""

    @abstractmethod
    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs: ...

    @abstractmethod
    def read(self, source: Source) -> Item:
        """A `UserError` from here to `write` costs this input alone."""

    @abstractmethod
    def preprocess(self, item: Item) -> Prepared[Any]: ...

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Call `fast_network` on inputs of one shape, which arrive on its device."""

    @abstractmethod
    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Any]) -> Result:
        """From what `forward` gave for each of the prepared inputs, still on the device."""

    @abstractmethod
    def render(self, item: Item, result: Result) -> Image.Image:
        """The result, drawn."""

    @abstractmethod
    def write(self, item: Item, result: Result, sink: Sink) -> None: ...

    def write_frame(self, item: Item, result: Result, sink: Sink) -> Any:
        """One frame's own files, by default an image's. Returns plain values, which `write_clip` gets back."""
        self.write(item, result, sink)

    def write_clip(self, frames: Iterable[FrameRecord], sink: Sink) -> None:
        """Files about all the frames of a clip, besides the video of what `render` drew."""

    def summary_files(self) -> Sequence[str]:
        """The names of what `write_summary` makes."""
        return ()

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        """Files about all the inputs that were written, such as an archive. Called in the main process."""

    @classmethod
    @abstractmethod
    def scorer(cls, model: Any, args: Any, samples: Samples, device: torch.device) -> Scorer:
        """What `evaluate` scores `samples` with."""

    @abstractmethod
    def onnx_spec(self) -> OnnxSpec: ...

    # Getting one.

    @classmethod
    def load(cls, model: str | Path, device: DeviceLike = "cpu", **options: Any) -> Self:
        """From a model of ours or an original's checkpoint."""
        return cls.build(cls.converter.read_model(model), cls.options_type(**options)).to(choose_device(device))

    @classmethod
    def split_command(cls, args: Any) -> list[Any]:
        """The arguments of `predict`, once for each part of its input that needs other options than the rest."""
        return [args]

    @classmethod
    def for_command(cls, model: BaseStoredModel[Any], args: Any, device: torch.device) -> Self:
        given = {
            field.name: getattr(args, field.name) for field in fields(cls.options_type) if hasattr(args, field.name)
        }
        return cls.build(model, cls.options_type(**given)).to(device, getattr(args, "fast", False))

    def to(self, device: torch.device, fast: bool = True) -> Self:
        twin = fast_twin(self.network, device, fast)
        self._twin = None if twin is self.network else (self._layers(), twin)
        return self

    def with_options(self, **changes: Any) -> Self:
        """Another predictor with the same network."""
        other = copy.copy(self)
        other.configure(replace(self.options, **changes))
        return other

    def for_threads(self, count: int, replicas: bool = False) -> list[Self]:
        """Predictors that may work at the same time. They take turns at the network, or have `replicas` of it."""
        workers, lock = [copy.copy(self) for _ in range(count)], threading.Lock()
        for worker in workers:
            if replicas:
                worker.network = replicate(self.network)
            else:
                worker._network_lock = lock
        return workers

    # Using it.

    @property
    def device(self) -> torch.device:
        tensors = chain(self.network.parameters(), self.network.buffers())
        return next((tensor.device for tensor in tensors), torch.device("cpu"))

    @property
    def fast_network(self) -> nn.Module:
        """`network` with the fast layers, if `to` asked for them. It follows whatever a user does to `network`."""
        if self._twin is None:
            return self.network
        if self._twin[0] != (layers := self._layers()):
            self._twin = layers, fast_twin(self.network, self.device)
        return self._twin[1]

    def _layers(self) -> list[tuple[nn.Module, bool]]:
        return [(module, module.training) for module in self.network.modules()]

    def images_at_once(self, pixels: int) -> int:
        """How many of this size are read and predicted together."""
        return self.execution.batch_size or max_batch_size(pixels, self.device)

    def batch_size(self, inputs: Batch) -> int:
        """How many like these the network takes at once. By default they are images (N, C, H, W)."""
        return self.images_at_once(next(iter(inputs.values())).shape[2:].numel())

    def run_batch(self, batch: Batch) -> Tensor:
        return self.forward({name: tensor.to(self.device) for name, tensor in batch.items()})

    @torch.no_grad()
    def run(self, prepared: Sequence[Prepared[Any]]) -> list[list[Tensor]]:
        """The outputs for each of `prepared`, whose inputs share batches where their shapes agree."""
        inputs = [one for each in prepared for one in each.inputs]
        size, dtype = self.execution.batch_size, self.execution.dtype
        autocast = nullcontext() if dtype == torch.float32 else torch.autocast(self.device.type, dtype)
        with self._network_lock, autocast:
            found = run_batched(self.run_batch, inputs, lambda batch: size or self.batch_size(batch))
        outputs = (output.float() if output.dtype == dtype else output for output in found)
        return [list(islice(outputs, len(each.inputs))) for each in prepared]

    @torch.no_grad()
    def predict(self, items: Sequence[Item]) -> list[Result]:
        """The results of a few items, all of which are in memory at once."""
        prepared = [self.preprocess(item) for item in items]
        return [self.postprocess(*pair) for pair in zip(self.run(prepared), prepared, strict=True)]

    def predict_many(self, read: Callable[[int], Item], sizes: Iterable[Size | None]) -> list[Result]:
        """The results of any number of items, each of which is `read` by its index shortly before it is needed."""

        def work(predictor: Self, job: Job) -> Iterable[tuple[int, Result]]:
            return zip(job.indices, predictor.predict([read(index) for index in job.indices]), strict=True)

        jobs = list(plan_jobs(sizes, self.images_at_once))
        predictors = self.for_threads(worker_count(self.device)) if len(jobs) > 1 else [self]
        with closing(map_in_threads([partial(work, one) for one in predictors], jobs, self.device)) as done:
            results = dict(chain.from_iterable(done))
        return [results[index] for index in range(len(results))]
