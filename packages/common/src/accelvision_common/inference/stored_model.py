"""A model file whose settings have been read into a task's own dataclass."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from accelvision_common.config.serialization import from_dict, to_dict
from accelvision_common.errors import UserError
from accelvision_common.nn.backbones import for_stored_weights
from accelvision_common.storage.model_file import ModelFile, read_model, write_model
from accelvision_common.storage.provenance import Provenance
from accelvision_common.storage.tensors import under

Spec = TypeVar("Spec")
Network = TypeVar("Network", bound=nn.Module)

_DRAWS = (Tensor.normal_, Tensor.uniform_, nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_)


@dataclass(frozen=True)
class BaseStoredModel(Generic[Spec]):
    """A task subclasses this, names itself and its spec, and adds methods that build its networks."""

    task: ClassVar[str]
    spec_type: ClassVar[type[Any]]

    spec: Spec
    weights: dict[str, Tensor]
    source: str | Path
    """Where it came from, for messages."""
    provenance: Provenance | None = field(default=None, kw_only=True)

    @classmethod
    def read(cls, source: str | Path) -> Self:
        model = read_model(source, cls.task)
        return cls(from_dict(cls.spec_type, model.settings, source), model.weights, source, provenance=model.provenance)

    def write(self, path: Path) -> None:
        write_model(path, ModelFile(self.task, to_dict(self.spec), self.weights, provenance=self.provenance))

    def loaded(self, build: Callable[[], Network], prefix: str) -> Network:
        """What `build` gives, in eval mode, with the weights whose names start with `prefix`. It shares them."""
        with _LeftUninitialized(), for_stored_weights():
            network = build()
        try:
            network.load_state_dict(under(prefix, self.weights), assign=True)
        except RuntimeError as error:
            raise UserError(f"The weights in {self.source} do not fit its settings. {error}") from None
        return network.eval()


class _LeftUninitialized(TorchFunctionMode):
    """Drawing weights takes longer than reading them. The meta device would also lose buffers that no file holds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS and isinstance(tensor := args[0] if args else kwargs["tensor"], nn.Parameter):
            return tensor
        return func(*args, **kwargs)
