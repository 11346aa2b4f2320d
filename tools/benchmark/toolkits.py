"""Architectures from the toolkits' own packages. Each function returns a Layer of one image."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from functools import partial
from typing import Any

from .models import FOLDER


def _import(module: str) -> Any:
    """Without the package's own __init__, which loads all that training needs."""
    package = module.partition(".")[0]
    if not (spec := importlib.util.find_spec(package)):
        raise SystemExit(f"{package} is not installed. docs/performance.md has the command.")
    sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    return importlib.import_module(module)


def detector(**parts: dict[str, Any]) -> Any:
    """PaddleDetection's backbone, neck and head. Paddle 3 cannot save this release's NMS."""
    import paddle

    _import("ppdet.modeling")
    workspace = _import("ppdet.core.workspace")
    workspace.merge_config({"num_classes": 80, **parts})

    class Detector(paddle.nn.LayerList):
        def forward(self, image: Any) -> Any:
            return self[2](self[1](self[0]({"image": image})))

    layers: list[Any] = []
    for name in parts:
        given = {"input_shape": layers[-1].out_shape} if layers else {}
        layers.append(workspace.create(name, **given))
    model = Detector(layers)
    for layer in model.sublayers():
        getattr(layer, "convert_to_deploy", lambda: None)()
    return model


def segmenter(name: str, backbone: str) -> Any:
    os.environ.setdefault("SEG_HOME", str(FOLDER / "paddleseg"))  # Importing it makes this folder.
    models = _import("paddleseg.models")
    return getattr(models, name)(19, getattr(models, backbone)())


def _resnet(depth: int, stages: list[int], deformable: list[int]) -> dict[str, Any]:
    return {"depth": depth, "variant": "d", "return_idx": stages, "dcn_v2_stages": deformable}


_SMALL = {"width_mult": 0.5, "depth_mult": 0.33}

ARCHITECTURES = {
    "ppyolo_r50_head": partial(
        detector,
        ResNet=_resnet(50, [1, 2, 3], [3]),
        PPYOLOFPN={"coord_conv": True, "spp": True},
        YOLOv3Head={"iou_aware": True},
    ),
    "ppyoloe_s_head": partial(
        detector,
        CSPResNet={"use_large_stem": True, **_SMALL},
        CustomCSPPAN={"out_channels": [768, 384, 192], "act": "swish", "spp": True, **_SMALL},
        PPYOLOEHead={},
    ),
    "ttfnet_head": partial(
        detector, ResNet=_resnet(18, [0, 1, 2, 3], [-1]), TTFFPN={}, TTFHead={"dcn_head": True}
    ),
    "ppliteseg": partial(segmenter, "PPLiteSeg", "STDC1"),
}
