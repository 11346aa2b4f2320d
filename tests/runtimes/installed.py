"""The runtimes that the tests use if they are installed."""

import importlib.util

import pytest

PACKAGES = {
    "mnn": "MNN",
    "opencv": "cv2",
    "openvino": "openvino",
    "tensorrt_rtx": "tensorrt_rtx_bindings",
}


def require(target):
    if not importlib.util.find_spec(PACKAGES[target]):
        pytest.skip(f"{PACKAGES[target]} is not installed")
