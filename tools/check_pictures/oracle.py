"""What each toolkit's own code gives a network for an RGB picture."""

import copy
from types import SimpleNamespace
from typing import Any

import numpy as np

from .toolkit_code import load

_PREDICTORS = {
    "text_detection": "TextDet",
    "text_recognition": "TextRec",
    "image_classification": "Clas",
    "image_feature": "ImageFeature",
    "image_unwarping": "Warp",
    "object_detection": "Det",
    "keypoint_detection": "Kpt",
    "semantic_segmentation": "Seg",
    "anomaly_detection": "Uad",
    "table_structure_recognition": "Table",
}


class _Reached(Exception):
    """Stops a predictor where it would run its network."""


def _stop(x: Any) -> None:
    raise _Reached(x)


def paddlex_predictor(task: str, document: dict, runner: Any) -> Any:
    module = load(f"paddlex.inference.models.{task}.predictor")
    kind = getattr(module, f"{_PREDICTORS[task]}RunnerPredictor")
    return kind(config=copy.deepcopy(document), runner=runner)


def paddlex_process(predictor: Any, picture: np.ndarray) -> Any:
    """A predictor takes an array as OpenCV reads it."""
    instances = [np.ascontiguousarray(picture[..., ::-1])]
    if type(predictor).__name__.startswith("Kpt"):
        return predictor.process(instances)
    return predictor.process(SimpleNamespace(instances=instances, input_paths=[], page_indexes=[]))


def _paddlex(task: str, document: dict, picture: np.ndarray) -> dict:
    predictor, names = paddlex_predictor(task, document, _stop), ["image"]
    if task == "object_detection":
        names += ["im_shape", "scale_factor"]
        predictor.pre_ops[-1].ordered_required_keys = ("img", "img_size", "scale_factors")
    try:
        paddlex_process(predictor, picture)
    except _Reached as reached:
        return {name: x[0] for name, x in zip(names, reached.args[0], strict=True)}
    raise AssertionError("The predictor ran no network.")


def _typed(steps: list[dict]) -> list[tuple[str, dict]]:
    return [(step["type"], {k: v for k, v in step.items() if k != "type"}) for step in steps]


def _named(document: dict) -> list[tuple[str, dict]]:
    steps = document["PreProcess"]["transform_ops"]
    return [(name, settings or {}) for step in steps for name, settings in step.items()]


def _paddledetection(document: dict, picture: np.ndarray) -> dict:
    """Its deploy/python is in no package, but PaddleClas ships a copy of the steps that differ."""
    deployed = load("paddleclas.deploy.python.det_preprocess")
    sample = {
        "image": picture,
        "im_shape": np.float32(picture.shape[:2]),
        "scale_factor": np.ones(2, "float32"),
        "input_shape": [3, 0, 0],
    }
    for name, settings in _typed(document["Preprocess"]):
        if name in ("Resize", "PadStride"):
            step = getattr(deployed, f"Det{name}")(**settings)
            sample["image"], _ = step(sample["image"], sample)
        else:
            file = "mot_operators" if name == "LetterBoxResize" else "operators"
            sample = getattr(load(f"ppdet.data.transform.{file}"), name)(**settings).apply(sample)
    return {name: sample[name] for name in ("image", "im_shape", "scale_factor")}


def _paddleseg(document: dict, picture: np.ndarray) -> dict:
    module = load("paddleseg.transforms.transforms")
    steps = [getattr(module, name)(**x) for name, x in _typed(document["Deploy"]["transforms"])]
    as_read = picture[..., ::-1].astype("float32")
    return {"image": module.Compose(steps)({"img": as_read})["img"]}


def _paddleclas(document: dict, picture: np.ndarray) -> dict:
    for name, settings in _named(document):
        picture = getattr(load("paddleclas.deploy.python.preprocess"), name)(**settings)(picture)
    return {"image": picture}


def _paddleocr(document: dict, picture: np.ndarray) -> dict:
    sample = {"image": picture}
    for name, settings in _named(document):
        if name == "DecodeImage":
            sample["image"] = picture[..., :: -1 if settings["img_mode"] == "BGR" else 1]
        else:
            file = "rec_img_aug" if name.endswith("ResizeImg") else "operators"
            step = getattr(load(f"paddleocr.ppocr.data.imaug.{file}"), name)
            sample = step(**settings)(sample)
    return {"image": sample["image"]}


_TOOLKITS = {
    "PaddleDetection": _paddledetection,
    "PaddleSeg": _paddleseg,
    "PaddleClas": _paddleclas,
    "PaddleOCR": _paddleocr,
}


def network_inputs(reader: str, document: dict, picture: np.ndarray) -> dict[str, np.ndarray]:
    """`reader` is a toolkit, or a task of PaddleX. The results have no batch axis."""
    if reader in _TOOLKITS:
        return _TOOLKITS[reader](document, picture)
    return _paddlex(reader, document, picture)
