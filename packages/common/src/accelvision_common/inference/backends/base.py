"""What a predictor needs from the runtime of its network."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
"""The named inputs of a graph, in its order. The first axis of each is the batch."""

MAIN = "main"
"""The graph that is the network itself."""


class Backend(Protocol):
    """Runs a model's graphs on arrays, with torch or with ONNX Runtime."""

    @property
    def network(self) -> Any:
        """The `nn.Module`, or the `InferenceSession`."""

    @property
    def on_cpu(self) -> bool: ...

    @property
    def threads(self) -> int:
        """The number of CPU threads that it may use in all."""

    @property
    def weight_bytes(self) -> int: ...

    def run(self, graph: str, inputs: Arrays) -> list[Array]: ...

    def replica(self) -> "Backend":
        """A backend with the same weights that can run at the same time as this one."""

    def start_thread(self, threads: int | None) -> None:
        """Prepare the calling thread to run graphs, with this many CPU threads if that is given."""
