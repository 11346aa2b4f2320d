"""What each step of a configuration means, with the defaults of the toolkit that reads the file.

The facts are from the sources of PaddleX 3.7, PaddleOCR 2.10, PaddleClas 2.6, PaddleDetection's
deploy/python, and PaddleSeg 2.8 with its Matting.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from p2o_ext.preprocess import steps
from p2o_ext.preprocess.settings import Settings
from p2o_ext.preprocess.steps import BLACK, Normalize, Step
from p2o_ext.read.config import SEGMENTATION

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MINUS_ONE_TO_ONE = Normalize(1 / 255, (0.5,) * 3, (0.5,) * 3)
_OPENCV: dict[object, str] = {
    name: f"opencv_{kind}"
    for kind, names in {
        "nearest": (0, "nearest"),
        "linear": (1, "linear", "bilinear"),
        "cubic": (2, "cubic", "bicubic"),
        "area": (3, "area"),
        "lanczos": (4, "lanczos", "lanczos4"),
    }.items()
    for name in names
}
_PILLOW: dict[object, str] = {
    name: f"pillow_{kind}"
    for kind, names in {
        "linear": ("linear", "bilinear"),
        "cubic": ("bicubic",),
        "lanczos": ("lanczos", "lanczos4"),
    }.items()
    for name in names
}
#: The text detectors for which PaddleX takes `resize_long` as an upper bound on the long side. For
#: the others, such as those of seals, it is a lower bound on the short side.
_GENERAL_TEXT_DETECTOR = re.compile(r"PP-OCRv\d+_[a-z]+_det")


def _decode_image(s: Settings) -> list[Step]:
    s.ignore("to_np", "backend", "ignore_orientation")  # Decoding is the caller's part.
    s.require("channel_first", False)
    is_bgr = s.choice("img_mode", {"RGB": False, "BGR": True}, "RGB")
    return [steps.SwapChannels()] * (not s.flag("to_rgb", True) or is_bgr)


def _resize_image(s: Settings) -> list[Step]:
    s.ignore("return_numpy", "size")
    backend = s.choice("backend", {"cv2": _OPENCV, "pil": _PILLOW}, "cv2")
    interpolation = s.choice("interpolation", backend, "linear")
    post_process = s.config.get("PostProcess")
    if (
        s.config.model_name
        and isinstance(post_process, dict)
        and "NormalizeFeatures" in post_process
    ):
        interpolation = steps.LINEAR  # PaddleX reads neither key for a model that gives features.
    if short := s.optional_side("resize_short"):
        return [steps.ResizeSide("short", short, short, interpolation)]
    width, height = s.sides("size")
    return [steps.ResizeTo(height, width, interpolation)]


def _crop_image(s: Settings) -> list[Step]:
    width, height = s.sides("size", [224, 224])
    return [steps.CropCentre(height, width)]


def _normalized(
    s: Settings, scale: float, mean: tuple[float, ...], std: tuple[float, ...]
) -> list[Step]:
    if not all(std := s.per_channel("std", std)):
        s.refuse("std", "numbers other than 0")
    return [Normalize(scale, s.per_channel("mean", mean), std)]


def _normalize_image(s: Settings) -> list[Step]:
    s.choice("order", dict.fromkeys(("", "hwc", "chw")), "")
    s.require("channel_num", 3)
    s.require("output_fp16", False)
    scale = s.number("scale", 1 / 255 if s.flag("is_scale", True) else 1)
    if s.choice("norm_type", {"mean_std": True, "none": False}, "mean_std"):
        return _normalized(s, scale, _IMAGENET_MEAN, _IMAGENET_STD)
    given = _normalized(s, scale, BLACK, (1.0,) * 3)  # PaddleX applies these even so.
    return given if s.config.is_for_paddlex else [Normalize(scale, BLACK, (1.0,) * 3)]


def _det_resize_for_test(s: Settings) -> list[Step]:
    return [steps.PadTiny(32), _page_resize(s)]


def _page_resize(s: Settings) -> Step:
    name, keeps_ratio = s.config.model_name, s.flag("keep_ratio", False)
    is_general = bool(name and _GENERAL_TEXT_DETECTOR.fullmatch(name))
    kinds = {kind: kind for kind in ("min", "max", "resize_long")}
    kind = s.choice("limit_type", kinds, "max" if is_general else "min")
    long = s.side("resize_long", 960 if is_general else 736)
    limit, longest = s.side("limit_side_len", long), s.side("max_side_limit", 4000)
    if s.has("image_shape"):
        height, width = s.sides("image_shape")
        return steps.ResizeHeight(height, 32) if keeps_ratio else steps.ResizeTo(height, width)
    if not name and s.has("resize_long") and not s.has("limit_side_len"):
        return steps.ResizeLongUpToMultiple(long, 128)  # PaddleX reads no file without a name.
    least, most = None if kind == "max" else limit, None if kind == "min" else limit
    return steps.ResizePage("short" if kind == "min" else "long", least, most, longest, 32)


def _line_size(s: Settings) -> tuple[int, int]:
    channels, height, width = s.sides("image_shape", count=3)
    if channels != 3:
        s.refuse("image_shape", "3 channels, since grey models are not covered")
    return height, width


def _rec_resize_img(s: Settings) -> list[Step]:
    s.ignore("infer_mode", "eval_mode", "character_dict_path", "padding")  # As at inference.
    height, width = _line_size(s)
    least = int(height * (width / height))
    return [steps.ResizeLine(height, min(least, 3200), 3200), _MINUS_ONE_TO_ONE]


def _fixed_line(s: Settings) -> list[Step]:
    height, width = _line_size(s)
    if s.flag("padding", True):
        return [steps.ResizeLine(height, width, width), _MINUS_ONE_TO_ONE]
    return [steps.ResizeTo(height, width), _MINUS_ONE_TO_ONE]


def _resize_table_image(s: Settings) -> list[Step]:
    s.ignore("resize_bboxes", "infer_mode")
    long = s.side("max_len", 488)
    return [steps.ResizeSide("long", long, long)]


def _padding_table_image(s: Settings) -> list[Step]:
    height, width = s.sides("size", [488, 488])
    return [steps.PadTo(height, width, s.per_channel("pad_value", 0))]


def _resize(s: Settings) -> list[Step]:
    if s.config.section == SEGMENTATION:
        return _segmentation_resize(s)
    is_paddlex = s.config.is_for_paddlex
    height, width = s.sides("target_size")
    interpolation = s.choice("interp", _OPENCV, 2 if is_paddlex else 1)
    if not s.flag("keep_ratio", not is_paddlex):
        return [steps.ResizeTo(height, width, interpolation)]
    short, long = sorted((height, width))
    kind = steps.ResizeToFit if is_paddlex else steps.ScaleToFit
    return [kind(short, long, interpolation=interpolation)]


def _segmentation_resize(s: Settings) -> list[Step]:
    # PaddleX has defaults of its own, but not for its detector of anomalies.
    by_paddlex = s.config.is_for_paddlex and s.config.model_name != "STFPM"
    keeps_ratio = s.flag("keep_ratio", by_paddlex)
    multiple = s.optional_side("size_divisor") or 1
    if by_paddlex and not s.mentions("size_divisor"):
        multiple = 32
    interpolation = s.choice("interp", _OPENCV, "linear")
    if by_paddlex and s.is_off("target_size"):
        return []
    width, height = s.sides("target_size", [512, 512])
    if keeps_ratio:
        return [steps.ResizeToFit(min(height, width), max(height, width), multiple, interpolation)]
    return [steps.ResizeTo(height + -height % multiple, width + -width % multiple, interpolation)]


def _pad(s: Settings) -> list[Step]:
    height, width = s.sides("size")
    fill = s.per_channel("fill_value", 127.5 if s.config.is_for_paddlex else 114)
    return [steps.PadTo(height, width, fill), steps.ToFloat()]


def _pad_stride(s: Settings) -> list[Step]:
    stride = s.optional_side("stride") if s.has("stride") else 32 * s.config.is_for_paddlex
    return [steps.PadToMultiple(stride)] if stride else []


def _warp_affine(s: Settings) -> list[Step]:
    s.ignore("scale", "shift", "down_ratio")  # For training and for the labels.
    height, width = s.side("input_h", 512), s.side("input_w", 512)
    multiple = s.choice("pad", {2**n - 1: 2**n for n in range(1, 9)}, 31)
    if s.flag("keep_res", s.config.is_for_paddlex):
        return [steps.SwapChannels(), steps.PadAround(multiple)]
    return [steps.SwapChannels(), steps.WarpCentre(height, width, "long")]


def _top_down_eval_affine(s: Settings) -> list[Step]:
    width, height = s.sides("trainsize")
    if s.flag("use_udp", False):
        return [steps.WarpCorners(height, width)]
    return [steps.WarpCentre(height, width, "width")]


def _resize_by(side: str) -> Callable[[Settings], list[Step]]:
    def read(s: Settings) -> list[Step]:
        size = s.side(f"{side}_size")
        return [steps.ResizeSide(side, size, size)]

    return read


def _limit(side: str) -> Callable[[Settings], list[Step]]:
    return lambda s: [
        steps.ResizeSide(side, s.optional_side(f"min_{side}"), s.optional_side(f"max_{side}"))
    ]


def _padding(s: Settings) -> list[Step]:
    s.ignore("label_padding_value")
    width, height = s.sides("target_size")
    return [steps.PadTo(height, width, s.per_channel("im_padding_value", 127.5))]


TO_CHW = ("ToCHWImage", "Permute", "RecResizeImg", "ClsResizeImg", "SVTRRecResizeImg")
READERS: dict[str, Callable[[Settings], list[Step]]] = {
    # PaddleClas and PaddleOCR.
    "DecodeImage": _decode_image,
    "ResizeImage": _resize_image,
    "CropImage": _crop_image,
    "NormalizeImage": _normalize_image,
    "ToCHWImage": lambda s: [],
    "DetResizeForTest": _det_resize_for_test,
    "RecResizeImg": _rec_resize_img,
    "ClsResizeImg": _fixed_line,
    "SVTRRecResizeImg": _fixed_line,
    "ResizeTableImage": _resize_table_image,
    "PaddingTableImage": _padding_table_image,
    # PaddleDetection.
    "Resize": _resize,
    "LetterBoxResize": lambda s: [steps.LetterBox(*s.sides("target_size"))],
    "Pad": _pad,
    "PadStride": _pad_stride,
    "Permute": lambda s: [],
    "WarpAffine": _warp_affine,
    "TopDownEvalAffine": _top_down_eval_affine,
    # PaddleSeg.
    "LoadImages": lambda s: [] if s.flag("to_rgb", True) else [steps.SwapChannels()],
    "Normalize": lambda s: _normalized(s, 1 / 255, (0.5,), (0.5,)),
    "ResizeByLong": _resize_by("long"),
    "ResizeByShort": _resize_by("short"),
    "LimitLong": _limit("long"),
    "LimitShort": _limit("short"),
    "ResizeToIntMult": lambda s: [steps.ResizeDownToMultiple(s.side("mult_int", 32))],
    "Padding": _padding,
}
#: The models whose steps PaddleX has in its code, and not in their files.
UNLISTED: dict[str | None, list[Step]] = {
    "UVDoc": [steps.SwapChannels(), Normalize(1 / 255, BLACK, (1.0,) * 3)]
}


def is_for_labels(name: str) -> bool:
    return name in ("KeepKeys", "TableBoxEncode") or "LabelEncode" in name
