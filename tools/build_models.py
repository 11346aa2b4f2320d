"""Build the models that the docs' commands and the benchmarks use.

    python tools/build_models.py [NAME ...] [--folder models]

Each is a small relative of a published architecture, with its unusual ops and seeded random
weights: good for converting and timing, and for nothing else. Beside all but `sd` lie inputs.npz,
and expected.npz with Paddle's results. `dbpp` and `crnn` also have inference.yml and photo.jpg.
"""

import os

os.environ.setdefault("GLOG_minloglevel", "2")

import argparse
import string
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml
from PIL import Image, ImageDraw, ImageOps

warnings.filterwarnings("ignore", module="paddle")

import paddle  # noqa: E402
import paddle.nn.functional as F  # noqa: E402
from paddle import Tensor, nn  # noqa: E402
from paddle.static import InputSpec  # noqa: E402
from paddle.vision import ops  # noqa: E402

import example_controlnet  # noqa: E402

CHARACTERS = list(string.digits + string.ascii_letters)
CLASSES, SIDE = 20, 320


class Deformable(nn.Layer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Offsets of about a pixel. If they followed the input more, rounding would be amplified.
        start = {
            "weight_attr": nn.initializer.Normal(std=0.05 / inputs**0.5),
            "bias_attr": nn.initializer.Normal(),
        }
        self.offsets_and_mask = nn.Conv2D(inputs, 27, 3, padding=1, **start)
        self.conv = ops.DeformConv2D(inputs, outputs, 3, padding=1, bias_attr=False)

    def forward(self, x: Tensor) -> Tensor:
        offsets, mask = paddle.split(self.offsets_and_mask(x), [18, 9], axis=1)
        return self.conv(x, offsets, F.sigmoid(mask))


def normalised(layer: nn.Layer, channels: int) -> nn.Layer:
    return nn.Sequential(layer, nn.BatchNorm2D(channels), nn.ReLU())


def head(inputs: int, outputs: int) -> nn.Layer:
    hidden = normalised(nn.Conv2D(inputs, 64, 3, padding=1), 64)
    return nn.Sequential(hidden, nn.Conv2D(64, outputs, 1))


class Backbone(nn.Layer):
    """ResNet-18, deformable from its second stage on. Returns the maps of strides 4 to 32."""

    CHANNELS = (64, 128, 256, 512)

    def __init__(self) -> None:
        super().__init__()
        net = paddle.vision.models.resnet18(num_classes=0)
        self.stem = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool)
        self.stages = nn.LayerList([net.layer1, net.layer2, net.layer3, net.layer4])
        for stage, channels in zip(self.stages[1:], self.CHANNELS[1:], strict=True):
            for block in stage:
                block.conv2 = Deformable(channels, channels)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class TextDetector(nn.Layer):
    """After DB++: a feature pyramid, and for each pixel the probability of text."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.laterals = nn.LayerList(nn.Conv2D(n, 64, 1) for n in Backbone.CHANNELS)
        enlarge = normalised(nn.Conv2DTranspose(64, 64, 2, 2), 64)
        self.head = nn.Sequential(enlarge, nn.Conv2DTranspose(64, 1, 2, 2), nn.Sigmoid())

    def forward(self, image: Tensor) -> Tensor:
        maps = self.backbone(image)
        merged = self.laterals[3](maps[3])
        for level in (2, 1, 0):
            merged = self.laterals[level](maps[level]) + F.interpolate(merged, scale_factor=2)
        return self.head(merged)


class CenterNet(nn.Layer):
    """Deformable upsampling to heat maps of objects' centres, and their sizes."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.neck = Backbone(), nn.Sequential()
        for channels in (256, 128, 64):
            enlarge = nn.Conv2DTranspose(channels, channels, 4, 2, padding=1, groups=channels)
            narrow = normalised(Deformable(2 * channels, channels), channels)
            self.neck.add_sublayer(str(channels), nn.Sequential(narrow, enlarge))
        self.centres, self.sizes = head(64, CLASSES), head(64, 2)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.neck(self.backbone(image)[3])
        return F.sigmoid(self.centres(features)), self.sizes(features)


class Yolo(nn.Layer):
    """After PP-YOLO: yolo_box on two levels, and matrix NMS."""

    ANCHORS = ((30, 60, 60, 45, 60, 120), (115, 90, 155, 200, 300, 280))

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.heads = nn.LayerList(head(n, 3 * (5 + CLASSES)) for n in Backbone.CHANNELS[2:])

    def forward(self, image: Tensor, im_shape: Tensor) -> tuple[Tensor, Tensor]:
        maps, boxes, scores = self.backbone(image), [], []
        for level, stride in enumerate((16, 32)):
            raw, anchors = self.heads[level](maps[2 + level]), list(self.ANCHORS[level])
            found = ops.yolo_box(raw, im_shape.astype("int32"), anchors, CLASSES, 0.01, stride)
            boxes.append(found[0])
            scores.append(found[1].transpose([0, 2, 1]))
        boxes, scores = paddle.concat(boxes, 1), paddle.concat(scores, 2)
        return ops.matrix_nms(boxes, scores, 0.3, 0.3, 400, 100, background_label=-1)[:2]


class FasterRcnn(nn.Layer):
    """Proposals from one level of one image, roi_align, and NMS for each class."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.objectness, self.deltas = Backbone(), head(256, 3), head(256, 12)
        self.classify = nn.Sequential(
            nn.Flatten(), nn.Linear(256 * 49, 128), nn.ReLU(), nn.Linear(128, CLASSES)
        )
        y, x = np.mgrid[8:SIDE:16, 8:SIDE:16]
        centres, reach = np.stack([x, y, x, y], -1)[:, :, None], np.outer([16, 32, 64], [-1, 1])
        anchors = centres + reach.repeat(2, 1)
        self.register_buffer("anchors", paddle.to_tensor(anchors, "float32"))

    def forward(self, image: Tensor, im_shape: Tensor) -> tuple[Tensor, Tensor]:
        x = self.backbone(image)[2]
        scores, deltas = self.objectness(x), self.deltas(x) / 4
        variances, limits = paddle.ones_like(self.anchors), (1000, 300, 0.7)
        boxes, _, counts = ops.generate_proposals(
            scores, deltas, im_shape, self.anchors, variances, *limits, return_rois_num=True
        )
        classes = F.softmax(self.classify(ops.roi_align(x, boxes, counts, 7, 1 / 16)))
        rows, _, count = paddle._C_ops.multiclass_nms3(
            boxes.unsqueeze(0), classes.T.unsqueeze(0), None, 0.05, 400, 100, 0.5, False, 1.0, -1
        )
        return rows, count


class Recogniser(nn.Layer):
    """After CRNN. Its labels are CTC's blank, the characters, and a space."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            *(normalised(nn.Conv2D(n, 32, 3, 2, padding=1), 32) for n in (3, 32, 32))
        )
        self.lstm = nn.LSTM(32, 32, direction="bidirect")
        self.classify = nn.Linear(64, len(CHARACTERS) + 2)

    def forward(self, image: Tensor) -> Tensor:
        columns = self.convs(image).mean(2).transpose([0, 2, 1])
        return F.softmax(self.classify(self.lstm(columns)[0]))


def save(prefix: Path, layer: nn.Layer, image_shape: list[int | None], detects: bool) -> None:
    shape = [size or (SIDE if axis else 1) for axis, size in enumerate(image_shape)]
    feed = {"image": np.random.default_rng(0).standard_normal(shape, "float32")}
    spec = [InputSpec(image_shape, name="image")]
    if detects:
        feed["im_shape"] = np.float32([shape[2:]])
        spec.append(InputSpec([image_shape[0], 2], name="im_shape"))
    tensors = list(map(paddle.to_tensor, feed.values()))
    for part in layer.sublayers():
        if isinstance(part, nn.BatchNorm2D):
            part._momentum = 0.0  # So that one pass gives each its input's statistics.
    with paddle.no_grad():
        layer(*tensors)
        layer.eval()
        results = paddle.utils.flatten(layer(*tensors))
    paddle.jit.save(layer, str(prefix), input_spec=spec)
    np.savez(prefix.with_name("inputs.npz"), **feed)
    np.savez(prefix.with_name("expected.npz"), **{f"out{i}": x for i, x in enumerate(results)})


def save_configuration(folder: Path, steps: list[dict], post_process: dict) -> None:
    """As PaddleOCR writes it."""
    decode = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
    config = {"PreProcess": {"transform_ops": [decode, *steps]}, "PostProcess": post_process}
    (folder / "inference.yml").write_text(yaml.safe_dump(config), "utf-8")


def save_photo(file: Path, size: tuple[int, int], text: str) -> None:
    """Text on unevenly lit paper."""
    light = Image.radial_gradient("L").resize(size)
    photo = ImageOps.colorize(light, "ivory", "tan")
    ImageDraw.Draw(photo).text((20, 10), text, "navy", font_size=40, spacing=30)
    photo.save(file)


def save_text_detector(folder: Path) -> None:
    save(folder / "model", TextDetector(), [None, 3, None, None], False)
    numbers = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "scale": "1./255."}
    steps = [
        {"DetResizeForTest": {"limit_side_len": SIDE, "limit_type": "max"}},
        {"NormalizeImage": {**numbers, "order": "hwc"}},
        {"ToCHWImage": None},
    ]
    save_configuration(folder, steps, {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6})
    save_photo(
        folder / "photo.jpg", (500, 300), "Invoice No. 7351\n2 tickets to Paris\nTotal 98.50"
    )


def save_recogniser(folder: Path) -> None:
    """With the file names of PaddleOCR's."""
    save(folder / "inference", Recogniser(), [None, 3, 48, None], False)
    steps = [{"RecResizeImg": {"image_shape": [3, 48, SIDE]}}]
    save_configuration(folder, steps, {"name": "CTCLabelDecode", "character_dict": CHARACTERS})
    save_photo(folder / "photo.jpg", (360, 70), "Invoice No 7351")


MODELS: dict[str, Callable[[Path], object]] = {
    "dbpp": save_text_detector,
    "crnn": save_recogniser,
    "centernet": lambda to: save(to / "model", CenterNet(), [None, 3, None, None], False),
    "ppyolo": lambda to: save(to / "model", Yolo(), [None, 3, SIDE, SIDE], True),
    "faster_rcnn": lambda to: save(to / "model", FasterRcnn(), [1, 3, SIDE, SIDE], True),
    "sd": example_controlnet.save_models,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--folder", type=Path, default=Path("models"))
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"there is no model {min(unknown)}; choose from {', '.join(MODELS)}")
    for name in args.names or MODELS:
        paddle.seed(0)
        with paddle.utils.unique_name.guard():
            MODELS[name](args.folder / name)
        print(f"Saved {args.folder / name}")


if __name__ == "__main__":
    main()
