"""The torch side of inference: a model file, the network that it builds, and how that is exported."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from accelvision_common.config.serialization import from_dict, to_dict
from accelvision_common.config.settings import DeviceLike
from accelvision_common.devices.selection import choose_device
from accelvision_common.errors import UserError
from accelvision_common.inference.backends.base import Arrays
from accelvision_common.inference.backends.torch import TorchBackend
from accelvision_common.nn.cpu.folding import fold_norms
from accelvision_common.storage.model_file import ModelFile, read_model, write_model
from accelvision_common.storage.provenance import Provenance
from accelvision_common.storage.tensors import under

Spec = TypeVar("Spec")
Module = TypeVar("Module", bound=nn.Module)

_INITIALIZERS = (Tensor.normal_, Tensor.uniform_, nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_)


@dataclass(frozen=True, kw_only=True)
class Signature:
    """The inputs and outputs with which a graph is traced."""

    examples: Sequence[Mapping[str, Tensor]]
    """Named inputs. They should differ along each of `free_axes`, and the first must exceed 1 along them."""
    free_axes: Mapping[str, Mapping[int, str]]
    outputs: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Graph(Signature):
    """An additional computation on the network's weights that a pipeline needs. Both backends run it."""

    function: Callable[..., Tensor | Sequence[Tensor]]
    """Takes the network, and then the inputs in the order of the examples. It must be picklable, so not a lambda."""


@dataclass(frozen=True, kw_only=True)
class OnnxSpec(Signature):
    """How `export` traces the network, and the metadata that it stores."""

    metadata: Mapping[str, Any]
    """How to prepare inputs and read outputs. It is stored as JSON under `accelvision`, with the task's name."""


@dataclass(frozen=True)
class BaseStoredModel(ABC, Generic[Spec]):
    """A model file with its settings in the task's own dataclass. `options` are always those of the pipeline."""

    task: ClassVar[str]
    spec_type: ClassVar[type[Any]]

    spec: Spec
    weights: dict[str, Tensor]
    source: str | Path
    """Where it came from, for messages."""
    provenance: Provenance | None = field(default=None, kw_only=True)

    @abstractmethod
    def network(self, options: Any) -> nn.Module:
        """The network that the pipeline runs, on the CPU. Use `loaded` to build it with its weights."""

    @abstractmethod
    def onnx_spec(self, options: Any) -> OnnxSpec: ...

    def graphs(self, options: Any) -> Mapping[str, Graph]:
        return {}

    def assets(self, options: Any) -> Arrays:
        """The arrays that the pipeline needs besides the network. An export holds them too."""
        return {}

    def adapt_options(self, options: Any) -> Any:
        """The options, with the defaults that depend on which weights this model has."""
        return options

    @classmethod
    def read(cls, source: str | Path) -> Self:
        model = read_model(source, cls.task)
        return cls(from_dict(cls.spec_type, model.settings, source), model.weights, source, provenance=model.provenance)

    def write(self, path: Path) -> None:
        write_model(path, ModelFile(self.task, to_dict(self.spec), self.weights, provenance=self.provenance))

    def backend(self, options: Any, device: DeviceLike, precision: str, fast: bool, fold: bool) -> TorchBackend:
        network, graphs = self.network(options), {name: one.function for name, one in self.graphs(options).items()}
        if fold:
            fold_norms(network)
        return TorchBackend(network, graphs, precision).to(choose_device(device), fast)

    def loaded(self, build: Callable[[], Module], prefix: str) -> Module:
        """The module that `build` returns, in eval mode, with the weights whose names start with `prefix`."""
        with _SkipInitialization():
            network = build()
        try:
            network.load_state_dict(under(prefix, self.weights), assign=True)
        except RuntimeError as error:
            raise UserError(f"The weights in {self.source} do not fit its settings. {error}") from None
        return network.eval()


class _SkipInitialization(TorchFunctionMode):
    """Skips random initialisation, which is slower than loading. The meta device would lose unsaved buffers."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _INITIALIZERS and isinstance(tensor := args[0] if args else kwargs["tensor"], nn.Parameter):
            return tensor
        return func(*args, **kwargs)
