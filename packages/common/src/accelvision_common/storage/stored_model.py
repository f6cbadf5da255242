"""A model file whose settings have been read into a task's own dataclass."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from torch import Tensor, nn

from accelvision_common.errors import UserError
from accelvision_common.settings import from_dict, to_dict
from accelvision_common.storage.model_file import ModelFile, read_model, write_model
from accelvision_common.storage.tensors import under

Spec = TypeVar("Spec")
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Stored(Generic[Spec]):
    """A task subclasses this, names itself and its spec, and adds methods that build its networks."""

    task: ClassVar[str]
    spec_type: ClassVar[type[Any]]

    spec: Spec
    weights: dict[str, Tensor]
    source: str | Path
    """Where it came from, for messages."""

    @classmethod
    def read(cls, source: str | Path) -> Self:
        model = read_model(source, cls.task)
        return cls(from_dict(cls.spec_type, model.settings, source), model.weights, source)

    def write(self, path: Path) -> None:
        write_model(path, ModelFile(self.task, to_dict(self.spec), self.weights))

    def loaded(self, network: Network, prefix: str) -> Network:
        """`network` in eval mode, with the weights whose names start with `prefix`. It shares their memory."""
        try:
            network.load_state_dict(under(prefix, self.weights), assign=True)
        except RuntimeError as error:
            raise UserError(f"The weights in {self.source} do not fit its settings. {error}") from None
        return network.eval()
