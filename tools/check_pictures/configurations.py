"""Configurations with the steps and numbers of published models, and a few variations on them."""

from pathlib import Path
from typing import NamedTuple

import yaml

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
HALF = {"mean": [0.5] * 3, "std": [0.5] * 3}
PLAIN = {"mean": [0.0] * 3, "std": [1.0] * 3}
BGR = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
CHW = {"ToCHWImage": None}
KEEP = {"KeepKeys": {"keep_keys": ["image", "shape"]}}
OCR_NORMALIZE = {"NormalizeImage": {**IMAGENET, "order": "hwc", "scale": "1./255."}}
CLAS_NORMALIZE = {
    "NormalizeImage": {**IMAGENET, "channel_num": 3, "order": "", "scale": 0.00392157}
}
DET_NORMALIZE = {"type": "NormalizeImage", "is_scale": True, **IMAGENET}
DET_SCALE = {"type": "NormalizeImage", "norm_type": "none", **PLAIN}
PERMUTE = {"type": "Permute"}
STRIDE = {"type": "PadStride", "stride": 32}


class Configuration(NamedTuple):
    #: A toolkit, or a task of PaddleX.
    reader: str
    document: dict
    #: The change in the tensor that one grey level makes, and how many of those are allowed.
    grey_level: float
    allowed: int = 1

    @property
    def warps(self) -> bool:
        steps = self.document.get("Preprocess", ())
        return any("Affine" in step["type"] and not step.get("keep_res") for step in steps)

    def save(self, folder: Path) -> Path:
        names = {"PaddleDetection": "infer_cfg.yml", "PaddleSeg": "deploy.yaml"}
        file = folder / names.get(self.reader, "inference.yml")
        file.write_text(yaml.safe_dump(self.document, allow_unicode=True), "utf-8")
        return file


BY_IMAGENET, BY_HALF, BY_255 = 1 / 255 / 0.224, 2 / 255, 1 / 255


def _ops(name: str | None, steps: list, post: dict | None = None) -> dict:
    named = {"Global": {"model_name": name}} if name else {}
    return {**named, "PreProcess": {"transform_ops": steps}, "PostProcess": post or {}}


def text_detector(name: str, resize: dict | None) -> Configuration:
    steps = [BGR, {"DetLabelEncode": None}, {"DetResizeForTest": resize}, OCR_NORMALIZE, CHW, KEEP]
    post = {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
    return Configuration("text_detection", _ops(name, steps, post), BY_IMAGENET)


def recogniser(name: str, shape: list[int], characters: list[str]) -> Configuration:
    labels = {"MultiLabelEncode": {"gtc_encode": "NRTRLabelEncode"}}
    steps = [BGR, labels, {"RecResizeImg": {"image_shape": shape}}, KEEP]
    post = {"name": "CTCLabelDecode", "character_dict": characters}
    return Configuration("text_recognition", _ops(name, steps, post), BY_HALF)


def _old_ocr(*steps: dict, grey_level: float = BY_IMAGENET) -> Configuration:
    return Configuration("PaddleOCR", _ops(None, [BGR, *steps]), grey_level)


def _classifier(
    name: str | None, resize: dict, crop: int | None, allowed: int = 1
) -> Configuration:
    steps = [{"ResizeImage": resize}, *[{"CropImage": {"size": crop}}] * bool(crop)]
    post = {"Topk": {"topk": 1, "label_list": ["0", "180"]}}
    reader = "image_classification" if name else "PaddleClas"
    return Configuration(
        reader, _ops(name, [*steps, CLAS_NORMALIZE, CHW], post), BY_IMAGENET, allowed
    )


def _detector(name: str | None, steps: list, grey_level: float, allowed: int = 1) -> Configuration:
    document = {"draw_threshold": 0.5, "Preprocess": steps, "label_list": ["person", "car"]}
    if not name:
        return Configuration("PaddleDetection", document, grey_level, allowed)
    task = "keypoint_detection" if "Pose" in name else "object_detection"
    return Configuration(task, {"Global": {"model_name": name}, **document}, grey_level, allowed)


def _resize(size: list[int], keep_ratio: bool, interp: int) -> dict:
    return {"type": "Resize", "target_size": size, "keep_ratio": keep_ratio, "interp": interp}


def _segmenter(name: str | None, *steps: dict, allowed: int = 1) -> Configuration:
    document = {"Deploy": {"transforms": [*steps, {"type": "Normalize"}]}}
    if not name:
        return Configuration("PaddleSeg", document, BY_HALF, allowed)
    task = "anomaly_detection" if name == "STFPM" else "semantic_segmentation"
    return Configuration(task, {"Global": {"model_name": name}, **document}, BY_HALF, allowed)


def _centernet(name: str | None, keep_res: bool) -> Configuration:
    warp = {"type": "WarpAffine", "keep_res": keep_res, "input_h": 512, "input_w": 512}
    numbers = {"mean": [0.408, 0.447, 0.470], "std": [0.289, 0.274, 0.278]}
    return _detector(name, [warp, DET_NORMALIZE | numbers, PERMUTE], 1 / 255 / 0.274)


def _tiny_pose(use_udp: bool) -> Configuration:
    warp = {"type": "TopDownEvalAffine", "trainsize": [96, 128], "use_udp": use_udp}
    return _detector("PP-TinyPose_128x96", [warp, DET_NORMALIZE, PERMUTE], BY_IMAGENET)


_PILLOW_CUBIC = {"interpolation": "bicubic", "backend": "pil"}
_YOLOX = [
    _resize([640, 640], True, 1),
    {"type": "Pad", "size": [640, 640], "fill_value": [114.0] * 3},
]
_RCNN = [_resize([800, 1333], True, 2), DET_NORMALIZE, PERMUTE, STRIDE]
_FACE = {"type": "NormalizeImage", "is_scale": False, "mean": [123, 117, 104], "std": [127.5] * 3}
_FEATURES = [
    {"ResizeImage": {"size": [112, 112], "interpolation": "bilinear", "backend": "cv2"}},
    {"NormalizeImage": {**HALF, "order": "hwc", "scale": 1 / 255}},
    CHW,
]
_TABLE = [
    BGR,
    {"TableLabelEncode": {"merge_no_span_structure": True, "max_text_length": 500}},
    {"TableBoxEncode": {"in_box_format": "xyxyxyxy"}},
    {"ResizeTableImage": {"max_len": 488}},
    OCR_NORMALIZE,
    {"PaddingTableImage": {"size": [488, 488]}},
    CHW,
    KEEP,
]

PUBLISHED = {
    "PP-OCRv4_mobile_det": text_detector("PP-OCRv4_mobile_det", {"resize_long": 960}),
    "PP-OCRv3_mobile_det": text_detector("PP-OCRv3_mobile_det", None),
    "PP-OCRv4_server_seal_det": text_detector("PP-OCRv4_server_seal_det", {"resize_long": 736}),
    "PP-OCRv4_mobile_rec": recogniser("PP-OCRv4_mobile_rec", [3, 48, 320], ["a", "b"]),
    "DB on ICDAR": _old_ocr({"DetResizeForTest": {"image_shape": [736, 1280]}}, OCR_NORMALIZE, CHW),
    "SAST": _old_ocr({"DetResizeForTest": {"resize_long": 1536}}, OCR_NORMALIZE, CHW),
    "PP-OCR's direction classifier": _old_ocr(
        {"ClsResizeImg": {"image_shape": [3, 48, 192]}}, grey_level=BY_HALF
    ),
    "SLANet": Configuration(
        "table_structure_recognition",
        _ops("SLANet", _TABLE, {"character_dict": ["<td>", "</td>"]}),
        BY_IMAGENET,
    ),
    "UVDoc": Configuration("image_unwarping", {"Global": {"model_name": "UVDoc"}}, BY_255),
    "PP-LCNet_x1_0": _classifier("PP-LCNet_x1_0", {"resize_short": 256}, 224),
    "PP-LCNet_x1_0_textline_ori": _classifier(
        "PP-LCNet_x1_0_textline_ori", {"size": [160, 80]}, None
    ),
    "SwinTransformer": _classifier(
        "SwinTransformer", {"resize_short": 256, **_PILLOW_CUBIC}, 224, 2
    ),
    "PaddleClas's ResNet50": _classifier(None, {"resize_short": 256}, 224),
    "MobileFaceNet": Configuration(
        "image_feature", _ops("MobileFaceNet", _FEATURES, {"NormalizeFeatures": None}), BY_HALF
    ),
    "PP-DocLayout-L": _detector(
        "PP-DocLayout-L", [_resize([640, 640], False, 2), DET_SCALE, PERMUTE], BY_255, 2
    ),
    "FasterRCNN-ResNet50-FPN": _detector("FasterRCNN-ResNet50-FPN", _RCNN, BY_IMAGENET, 2),
    "YOLOX-S": _detector("YOLOX-S", [*_YOLOX, PERMUTE], 1),
    "CenterNet-DLA-34": _centernet("CenterNet-DLA-34", True),
    "BlazeFace": _detector("BlazeFace", [_FACE, PERMUTE], 1 / 127.5),
    "PP-TinyPose": _tiny_pose(True),
    "PaddleDetection's PP-YOLO": _detector(
        None, [_resize([608, 608], False, 2), DET_NORMALIZE, PERMUTE], BY_IMAGENET, 2
    ),
    "PaddleDetection's Faster R-CNN": _detector(None, _RCNN, BY_IMAGENET, 2),
    "PaddleDetection's YOLOX": _detector(None, [*_YOLOX, PERMUTE], 1),
    "PaddleDetection's FairMOT": _detector(
        None, [{"type": "LetterBoxResize", "target_size": [320, 576]}, DET_SCALE, PERMUTE], BY_255
    ),
    "PP-LiteSeg-T": _segmenter("PP-LiteSeg-T"),
    "SeaFormer_tiny": _segmenter("SeaFormer_tiny", {"type": "Resize", "target_size": [2048, 512]}),
    "STFPM": _segmenter("STFPM", {"type": "Resize", "target_size": [256, 256]}),
    "PaddleSeg's PP-HumanSeg": _segmenter(None, {"type": "Resize", "target_size": [256, 144]}),
}
VARIATIONS = {
    "text, height kept": _old_ocr(
        {"DetResizeForTest": {"image_shape": [64, 64], "keep_ratio": True}}, OCR_NORMALIZE, CHW
    ),
    "text, limit given": _old_ocr(
        {"DetResizeForTest": {"limit_side_len": 200, "limit_type": "resize_long"}},
        OCR_NORMALIZE,
        CHW,
    ),
    "text, line stretched": _old_ocr(
        {"SVTRRecResizeImg": {"image_shape": [3, 32, 100], "padding": False}}, grey_level=BY_HALF
    ),
    **{
        f"{backend} {name}": _classifier(
            None, {"size": [150, 90], "interpolation": name, "backend": backend}, None, allowed
        )
        for backend, name, allowed in [
            ("cv2", "nearest", 1),
            ("cv2", "area", 1),
            ("cv2", "lanczos", 2),
            ("pil", "bilinear", 1),
            ("pil", "lanczos", 2),
        ]
    },
    "padded in colour": _detector(
        None, [_YOLOX[0], _YOLOX[1] | {"fill_value": [10, 20, 30]}, PERMUTE], 1
    ),
    "warped by the long side": _centernet(None, False),
    "warped by the width": _tiny_pose(False),
    "segments, cubic": _segmenter(
        None,
        {"type": "Resize", "target_size": [300, 200], "keep_ratio": True, "size_divisor": 16}
        | {"interp": "CUBIC"},
        allowed=2,
    ),
    "segments, padded": _segmenter(
        None,
        {"type": "ResizeByLong", "long_size": 200},
        {"type": "Padding", "target_size": [220, 200]},
    ),
    "segments, limited": _segmenter(None, {"type": "LimitLong", "max_long": 300, "min_long": 100}),
}
