"""Runs an exported network with ONNX Runtime. It imports no torch."""

import base64
import re
import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from accelvision_common.errors import UserError, require
from accelvision_common.inference.backends.base import MAIN, Array, Arrays

GRAPH_PREFIX = "accelvision.graph."
"""Starts the metadata key of each further graph. It is stored without the weights that the main graph has."""

_PROVIDERS = {"cuda": "CUDAExecutionProvider", "npu": "CANNExecutionProvider", "cpu": "CPUExecutionProvider"}
_PACKAGES = {"cuda": "onnxruntime-gpu", "npu": "onnxruntime-cann"}


class OnnxBackend:
    def __init__(self, path: Path, device: str, threads: int) -> None:
        self._path, self.threads, self.weight_bytes = path, threads, path.stat().st_size
        self._device, self._provider = device, _choose_provider(device)
        self.on_cpu = self._provider[0] == _PROVIDERS["cpu"]
        self._sessions: dict[tuple[str, int], Any] = {}
        self._lock, self._thread = threading.Lock(), threading.local()
        self.network = self._session(MAIN)
        self.metadata: dict[str, str] = self.network.get_modelmeta().custom_metadata_map

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, so another process opens the file again."""
        return OnnxBackend, (self._path.absolute(), self._device, self.threads)

    def run(self, graph: str, inputs: Arrays) -> list[Array]:
        session = self._session(graph)
        feed = {one.name: np.ascontiguousarray(inputs[one.name]) for one in session.get_inputs()}
        try:
            return list(session.run(None, feed))
        except Exception as error:  # ONNX Runtime has one type for every failure
            if "Failed to allocate memory" in str(error) or "bad_alloc" in str(error):
                raise MemoryError from None
            raise

    def replica(self) -> "OnnxBackend":
        """Threads may share a session."""
        return self

    def start_thread(self, threads: int | None) -> None:
        self._thread.threads = threads

    def _session(self, graph: str) -> Any:
        """A session's number of threads is fixed, so there is one for each number that is asked for."""
        key = graph, getattr(self._thread, "threads", None) or self.threads
        with self._lock:
            if key not in self._sessions:
                self._sessions[key] = self._open(self._path if graph == MAIN else self._with_weights(graph), key[1])
            return self._sessions[key]

    def _open(self, model: Path | bytes, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other threads read and write
        try:
            session = onnxruntime.InferenceSession(model, options, providers=[self._provider])
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"ONNX Runtime cannot open {self._path}: {cause}") from None
        # It falls back to the CPU when a provider's libraries are missing.
        name = self._provider[0]
        require(name in session.get_providers(), f"ONNX Runtime cannot start its {name}. Use --device cpu.")
        return session

    def _with_weights(self, graph: str) -> bytes:
        import onnx  # the main graph does not need it

        model = onnx.load_from_string(base64.b64decode(self.metadata[GRAPH_PREFIX + graph]))
        weights = {one.name: one for one in onnx.load(self._path).graph.initializer}
        for one in model.graph.initializer:
            if one.doc_string:
                one.raw_data = weights[one.doc_string].raw_data
        return bytes(model.SerializeToString())


def _choose_provider(device: str) -> tuple[str, dict[str, str]]:
    installed = [kind for kind, name in _PROVIDERS.items() if name in onnxruntime.get_available_providers()]
    name = installed[0] if device == "auto" else f"{installed[0]}:{device}" if device.isdigit() else device
    parts = re.fullmatch(r"(cpu|cuda|npu)(?::([0-9]+))?", name)
    if parts is None:
        raise UserError(f"An ONNX model cannot run on --device {device}. Use auto, cpu, cuda, npu or such as cuda:1.")
    kind, index = parts.groups()
    require(kind in installed, f"--device {device} needs {_PACKAGES.get(kind)} in place of onnxruntime.")
    return _PROVIDERS[kind], {} if kind == "cpu" else {"device_id": index or "0"}
