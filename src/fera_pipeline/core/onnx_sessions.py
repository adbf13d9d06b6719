"""ONNX Runtime sessions."""

from pathlib import Path
from typing import Any

from fera_pipeline.core.errors import InputError


def create_session(path: Path, changed: bytes | None = None) -> Any:
    """An ONNX Runtime session of the file, or of its `changed` form.

    It has one thread. Callers share blocks of frames among threads.
    """
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as faults

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # its warnings are about the graph, which users cannot change
    try:
        return onnxruntime.InferenceSession(changed or path.read_bytes(), options)
    except faults.InvalidProtobuf, faults.InvalidArgument, faults.InvalidGraph, faults.Fail:
        raise InputError(f"{path} is damaged. Restore it from a copy.") from None
