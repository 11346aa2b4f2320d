"""Complex tensors, Fourier transforms, and frames of a signal."""

import numpy as np
import paddle
from paddle import fft, signal

from ops.row import H, N, Row, W, call, f32, f64, flags
from ops.tensors import assigned, ids


def on_complex(function):
    """Each input holds the parts of a complex tensor. Complex results come back as their parts."""

    def graph(*pairs):
        results = paddle.utils.flatten(function(*map(paddle.as_complex, pairs)))
        return [paddle.as_real(x) if x.is_complex() else x for x in results]

    return graph


def parts(*spectra):
    return [paddle.as_real(z) for z in spectra]


def layouts(z, w):
    joined = paddle.concat([z, w.conj()], 1)
    return [
        joined.transpose([1, 0])[1::2].reshape([-1]),
        paddle.stack([z, w], 1).flip(2).unsqueeze(0),
        joined[:, :2],
        z.roll(1, 1).tile([2, 1]),
        z.sum(0) + w.mean(1, keepdim=True),
        paddle.nn.functional.pad(z, [0, 1, 2, 0], value=1.5),
        paddle.shape(z),
    ]


def constants(z):
    listed = paddle.to_tensor(np.complex64([1 + 2j, -3j, 0.5]))
    return [z * (1 - 2j), 2 * z + 3, z + listed, paddle.ones_like(z), assigned(z, 0, 1 + 2j)]


def turned_while_small(z):
    def step(count, w):
        return count + 1, paddle.static.nn.cond(count == 1, lambda: w.conj(), lambda: w * z)

    return paddle.static.nn.while_loop(lambda n, _: n < 3, step, [paddle.zeros([], "int64"), z])[1]


def there_and_back(wave):
    spectrum = signal.stft(wave, 16, 4, 12, normalized=True)
    return spectrum.abs(), signal.istft(spectrum * 1j, 16, 4, 12, normalized=True)


Z, SQUARE = f32(N, W, 2), f32(N, 3, 3, 2)
TRANSFORMS = [
    *(
        Row(
            "fft_r2c as_real",
            f"{norm} {length}",
            lambda x, norm=norm: parts(fft.rfft(x, norm=norm), fft.ihfft(x, axis=1, norm=norm)),
            f32(N, 3, length),
        )
        for norm, length in [("backward", 8), ("ortho", 7), ("forward", 6)]
    ),
    Row("fft_r2c", "unknown sizes", lambda x: parts(fft.rfft2(x), fft.ifftn(x)), f32(N, H, W)),
    Row("fft_r2c", "float64", lambda x: parts(fft.fft2(x, axes=(2, 0))), f64(4, N, 5)),
    Row("fft_r2c", "long", lambda x: fft.rfft(x, norm="ortho").abs(), f32(N, 4200), opsets=[11]),
    Row("fft_r2c", "long prime", lambda x: fft.rfft(x).abs(), f32(4099), refused="prime factor"),
    Row(
        "fft_c2c as_complex",
        "directions",
        on_complex(lambda z: [fft.fft(z), fft.ifft2(z, norm="ortho"), fft.fft(z, 4, 1, "forward")]),
        f32(N, 5, W, 2),
    ),
    Row(
        "fft_c2r",
        "even and odd",
        on_complex(lambda z: [fft.irfft(z), fft.irfft(z, 7), fft.hfft(z, 5, 1), fft.irfft2(z)]),
        f32(N, 4, 5, 2),
    ),
    Row("fft_c2r", "unknown sizes", on_complex(call(fft.irfft2, norm="ortho")), f32(N, H, W, 2)),
    Row("frame overlap_add", "stft and istft", there_and_back, f32(N, 40)),
    Row(
        "frame", "both ends", lambda x: [signal.frame(x, 4, 2), signal.frame(x, 3, 4, 0)], f32(H, W)
    ),
    Row(
        "overlap_add",
        "both ends",
        lambda x: [signal.overlap_add(x, hop, axis) for hop, axis in [(2, -1), (3, 0), (4, -1)]],
        f32(N, H, W),
    ),
]
ARITHMETIC = [
    Row(
        "complex real imag abs angle conj",
        "parts",
        lambda x, y: [
            getattr(paddle.complex(x, y).conj(), name)()
            for name in ("real", "imag", "abs", "angle")
        ],
        f32(N, 1),
        f32(W),
    ),
    Row("angle conj", "real", lambda x: [x.angle(), x.conj()], f32(N, W)),
    Row(
        "multiply divide",
        "complex",
        on_complex(lambda z, w: [z * w, z / w, z - w, z * w.real(), z == z.conj(), z != w]),
        Z,
        f32(W, 2),
    ),
    Row(
        "exp log sqrt",
        "complex",
        on_complex(lambda z: [z.exp(), z.log(), z.sqrt(), z.square(), z.reciprocal(), z**2]),
        Z,
    ),
    Row(
        "matmul einsum",
        "complex",
        on_complex(lambda z, w: [z.matmul(w, True), paddle.einsum("bij,bjk->bik", z, w)]),
        SQUARE,
        SQUARE,
    ),
    Row("concat slice", "complex", on_complex(layouts), Z, Z),
    Row("assign_value set_value", "complex", on_complex(constants), f32(N, 3, 2)),
    Row(
        "cast",
        "complex",
        on_complex(lambda z: [z.astype("complex128"), z.astype("float64"), z.astype("bool")]),
        Z,
    ),
    Row(
        "where gather",
        "complex",
        lambda z, mask, rows: parts(
            paddle.where(mask, z := paddle.as_complex(z), z.conj()), paddle.gather(z, rows, 1)
        ),
        Z,
        flags(N, W),
        ids([3, 0]),
    ),
    Row("conj", "in a loop and a branch", on_complex(turned_while_small), Z, lowest=11),
    Row("tanh", "complex", on_complex(paddle.tanh), Z, refused="not converted for complex"),
    Row("as_complex", "as an output", paddle.as_complex, Z, refused="return paddle.as_real"),
]
ROWS = [*TRANSFORMS, *ARITHMETIC]
