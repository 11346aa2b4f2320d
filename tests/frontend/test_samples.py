"""What `samples` and verify's `feed` take, and the feeds that come of it."""

import itertools
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

import p2o_ext
from onnxbase import normal
from p2o_ext.results import TensorInfo
from p2o_ext.samples import open_samples, series
from p2o_ext.samples.arrays import fit_feed
from p2o_ext.samples.pictures import read_picture
from verifying import warm_workers  # noqa: F401

RGB = np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0, 0, 0], [255] * 3, [51] * 3]])
GREY = np.uint8([[0, 51, 128], [200, 254, 255]])
STEPS = "PreProcess: {transform_ops: [{ResizeImage: {size: [6, 4]}}, {ToCHWImage: null}]}"


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # The viewer must turn it clockwise.
    return Image.fromarray(np.rot90(RGB)), {"exif": exif}, RGB


def see_through():
    alpha = np.uint8([[255, 0, 255], [51, 255, 255]])
    shown = RGB.copy()
    shown[0, 1], shown[1, 0] = 255, 204
    return Image.fromarray(np.dstack([RGB, alpha])), {}, shown


def see_through_palette():
    picture, shown = Image.fromarray(RGB).quantize(), RGB.copy()
    shown[0, 0] = 255
    return picture, {"transparency": picture.getpixel((0, 0))}, shown


KINDS = {
    "grey.png": lambda: (Image.fromarray(GREY), {}, np.dstack([GREY] * 3)),
    "palette.gif": lambda: (Image.fromarray(RGB).quantize(), {}, RGB),
    "palette.png": see_through_palette,
    "rgba.png": see_through,
    "cmyk.tif": lambda: (Image.fromarray(RGB).convert("CMYK"), {}, RGB),
    "16.png": lambda: (Image.fromarray(GREY * np.uint16(257)), {}, np.dstack([GREY] * 3)),
    "float.tif": lambda: (Image.fromarray(GREY / np.float32(255)), {}, np.dstack([GREY] * 3)),
    "turned.png": turned,
    "turned.tif": turned,
}


@pytest.mark.parametrize("name", KINDS)
def test_a_picture_is_what_a_viewer_shows(tmp_path, name):
    picture, options, shown = KINDS[name]()
    picture.save(tmp_path / name, **options)
    np.testing.assert_array_equal(read_picture(tmp_path / name), shown, strict=True)


def test_a_folder_gives_its_pictures_and_arrays_in_order(tmp_path):
    cv2.imwrite(str(tmp_path / "b.PNG"), RGB[..., ::-1] * np.uint16(257))
    np.savez(tmp_path / "a.npz", x=[1])
    for other in ("labels.txt", "._b.png", "Thumbs.db"):
        (tmp_path / other).write_text("no picture")
    (tmp_path / "inner.jpg").mkdir()

    samples = open_samples([tmp_path, {"x": 2}], tmp_path)

    names = [str(tmp_path / "a.npz"), str(tmp_path / "b.PNG"), "sample 2"]
    assert [samples.name(i) for i in range(len(samples))] == names
    assert [samples.read(0)["x"], samples.read(1).pixels.tolist()] == [[1], RGB.tolist()]
    assert open_samples(samples, tmp_path) is samples


def test_what_is_no_sample_is_named(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(series, "MOST_STREAMED", 10)
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), "uint8")).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:1500])
    (tmp_path / "empty.png").touch()
    (tmp_path / "none").mkdir()
    wrong = {
        r"cut\.jpg cannot be read: .*truncated": cut,
        r"empty\.png cannot be read: it is damaged": tmp_path / "empty.png",
        r"absent\.jpg cannot be read": [tmp_path / "absent.jpg"],
        "none holds no picture": tmp_path / "none",
        "No samples were given": iter(()),
        "not of type ndarray": [RGB],
        "more than 10 samples": itertools.repeat({"x": 1}),
    }
    for message, given in wrong.items():
        with pytest.raises(p2o_ext.ExportError, match=message):
            list(open_samples(given, tmp_path))


def test_a_generator_serves_many_passes_and_is_not_kept_in_memory(tmp_path):
    def feeds():
        reused = np.empty(25_000, "float32")
        for number in range(200):
            reused[:] = number
            yield {"x": reused}

    tracemalloc.start()
    samples = open_samples(feeds(), tmp_path)
    passes = [[float(feed["x"][-1]) for feed in samples] for _ in range(2)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert passes == [list(range(200))] * 2
    assert peak < 2e6


def fitted(data, dtype):
    return fit_feed({"x": data}, [TensorInfo("x", dtype, np.shape(data))], ["x"])["x"]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (RGB, "float32"),
        (RGB.astype("int64"), "float32"),
        (np.int16([1, 2]), "float32"),
        (np.array([True]), "float32"),
        (np.int64([2**24 + 1]), "float32"),
        (np.float64([1e300]), "float32"),
        (np.float32([0.5]), "uint8"),
        (np.int64([-1]), "uint8"),
        (np.int64([2]), "bool"),
    ],
)
def test_a_cast_that_changes_the_meaning_is_refused(data, dtype):
    with pytest.raises(p2o_ext.ExportError, match=f"[Gg]ive it as {dtype}"):
        fitted(data, dtype)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (np.float64([0.1, np.inf]), "float32"),
        (RGB.tolist(), "float32"),
        (np.int64([[640, 480]]), "float32"),
        (np.int32([-3]), "int64"),
    ],
)
def test_another_cast_is_made(data, dtype):
    np.testing.assert_array_equal(fitted(data, dtype), np.array(data, dtype), strict=True)


@pytest.fixture
def photos(tmp_path, rng):
    (folder := tmp_path / "photos").mkdir()
    for name, size in {"a.png": (9, 7, 3), "b.jpg": (3, 20, 3)}.items():
        Image.fromarray(rng.integers(0, 256, size, "uint8")).save(folder / name)
    return folder


@pytest.mark.parametrize("built_in", [False, True])
def test_pictures_go_through_the_model_s_steps(op_case, rng, photos, built_in):
    case = op_case(lambda x: -x, [normal(rng, 2, 3, 4, 6)])
    (case.folder / "inference.yml").write_text(STEPS)
    file, photo = case.export(preprocess=built_in).path, photos / "a.png"
    resized = cv2.resize(np.float32(Image.open(photo)), (6, 4)).transpose(2, 0, 1)

    assert p2o_ext.verify(case.folder, file, photos).ok
    assert p2o_ext.verify(case.folder, file, photo, expected=[-np.stack([resized] * 2)]).ok


def test_a_picture_that_cannot_be_fed_is_refused_with_the_reason(op_case, rng, photos):
    case = op_case(lambda x: -x, [normal(rng, 1, 3, 8, 8)])
    file = case.export().path
    with pytest.raises(p2o_ext.ExportError, match=r"has no inference\.yml"):
        p2o_ext.verify(case.folder, file, photos)
    texts = {
        STEPS: r"a\.png gives 'x0' the shape \[1, 3, 4, 6\]",
        STEPS.replace("ResizeImage: {size: [6, 4]}", "CropImage: {size: 8}"): r"a\.png, of 7x9",
    }
    for text, message in texts.items():
        (case.folder / "inference.yml").write_text(text)
        with pytest.raises(p2o_ext.ExportError, match=message):
            p2o_ext.verify(case.folder, file, photos)
