"""Build a model's TensorRT engine, and run it. Without a GPU, the numbers are onnxruntime's."""

from __future__ import annotations

import ctypes
import logging
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Run = Callable[[Feed], list[NDArray[Any]]]


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    import tensorrt

    return load_in(tensorrt, model, inputs, outputs)


def load_in(trt: Any, model: Path, inputs: list[str], outputs: list[str]) -> Run:
    """`trt` is the module of either edition."""
    gpu = _Gpu.find()
    is_rtx = hasattr(trt, "ComputeCapability")
    if not (gpu or is_rtx):
        _say("This edition builds no engine without a GPU, and the numbers are onnxruntime's.")
        return _in_onnxruntime(model, inputs, outputs)
    build = engine_builder(trt, model, has_gpu=bool(gpu), is_rtx=is_rtx)
    if gpu:
        return lambda feed: _execute(trt, gpu, build(feed), feed, outputs)
    _say("The engine was built but, without a GPU, not run: the numbers are onnxruntime's.")
    stand_in = _in_onnxruntime(model, inputs, outputs)

    def run(feed: Feed) -> list[NDArray[Any]]:
        build(feed)
        return stand_in(feed)

    return run


def _say(text: str) -> None:
    logging.getLogger("p2o_ext.runtime").info(text)


def _in_onnxruntime(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    adapter = runpy.run_path(str(Path(__file__).with_name("onnxruntime.py")))
    run: Run = adapter["load"](model, inputs, outputs, keep_qdq=True)
    return run


def engine_builder(trt: Any, model: Path, has_gpu: bool, is_rtx: bool) -> Callable[[Feed], Any]:
    """Parses the model, and returns a function from a feed to an engine that takes its shapes."""
    errors: list[str] = []

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                errors.append(message)

    logger = Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(model)):
        raise RuntimeError(str(parser.get_error(0)))
    ports = [network.get_input(i) for i in range(network.num_inputs)]
    engines: dict[str, Any] = {}

    # The parser owns the weights, and the logger must outlive the builder.
    def build(feed: Feed, _owners: object = (logger, parser)) -> Any:
        shapes = {port.name: feed[port.name].shape for port in ports if -1 in port.shape}
        sizes = {p.name: feed[p.name].ravel().tolist() for p in ports if p.is_shape_tensor}
        if (key := repr((shapes, sizes))) in engines:
            return engines[key]
        config = builder.create_builder_config()
        if not has_gpu:
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.SM89, 0)
        if not is_rtx:
            config.clear_flag(trt.BuilderFlag.TF32)
        if shapes or sizes:
            profile = builder.create_optimization_profile()
            for name, shape in shapes.items():
                profile.set_shape(name, shape, shape, shape)
            for name, values in sizes.items():
                profile.set_shape_input(name, values, values, values)
            config.add_optimization_profile(profile)
        if (engine := builder.build_serialized_network(network, config)) is None:
            raise RuntimeError(f"the engine was not built: {' '.join(errors)}")
        return engines.setdefault(key, engine)

    return build


class _Gpu:
    """Device memory, through the driver's own library, which every machine with a GPU has."""

    def __init__(self, driver: ctypes.CDLL) -> None:
        self._driver = driver
        self._blocks: list[ctypes.c_uint64] = []
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    @classmethod
    def find(cls) -> _Gpu | None:
        try:
            return cls(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
        except (OSError, RuntimeError):
            return None

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise RuntimeError(f"CUDA's {function} failed with status {status}")

    def allocate(self, size: int) -> int:
        block = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(block), ctypes.c_size_t(max(size, 1)))
        self._blocks.append(block)
        return block.value

    def upload(self, array: NDArray[Any]) -> int:
        address, host = self.allocate(array.nbytes), ctypes.c_void_p(array.ctypes.data)
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), host, ctypes.c_size_t(array.nbytes))
        return address

    def download(self, address: int, array: NDArray[Any]) -> None:
        host = ctypes.c_void_p(array.ctypes.data)
        self.call("cuMemcpyDtoH_v2", host, ctypes.c_uint64(address), ctypes.c_size_t(array.nbytes))

    def free_all(self) -> None:
        while self._blocks:
            self.call("cuMemFree_v2", self._blocks.pop())


def _execute(trt: Any, gpu: _Gpu, plan: Any, feed: Feed, outputs: list[str]) -> list[NDArray[Any]]:
    addresses: dict[str, int] = {}
    shapes: dict[str, tuple[int, ...]] = {}

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        """An output's size may be known only while the engine runs."""

        def reallocate_output(self, name: str, _old: int, size: int, *_: object) -> int:
            addresses[name] = gpu.allocate(size)
            return addresses[name]

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            shapes[name] = tuple(shape)

    logger, allocator = trt.Logger(trt.Logger.ERROR), Allocator()
    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is None or (context := engine.create_execution_context()) is None:
        raise RuntimeError("the engine cannot be loaded on this GPU")
    names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
    dtypes = {name: trt.nptype(engine.get_tensor_dtype(name)) for name in names}
    given = {name: np.asarray(feed[name], dtypes[name], "C") for name in names if name in feed}
    try:
        for name, array in given.items():
            on_host = engine.get_tensor_location(name) == trt.TensorLocation.HOST
            context.set_input_shape(name, array.shape)
            context.set_tensor_address(name, array.ctypes.data if on_host else gpu.upload(array))
        for name in set(names) - set(given):
            context.set_output_allocator(name, allocator)
        if not context.execute_async_v3(0):
            raise RuntimeError("the engine did not run")
        gpu.call("cuCtxSynchronize")
        results = []
        for name in outputs:
            shape = shapes.get(name, tuple(context.get_tensor_shape(name)))
            results.append(np.empty(shape, dtypes[name]))
            if results[-1].size:
                gpu.download(addresses[name], results[-1])
        return results
    finally:
        gpu.free_all()
