"""Which of several right graphs a kind of processor runs fastest. Mappers ask `g.tuning()`."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tuning:
    #: Whether sampling is a few large nodes of rank 4 at most. It then has no tiles or rows.
    in_one_piece: bool
    #: Sampling is cut into tiles that gather about this many elements each.
    tile_elements: int
    #: Matrix kernels work on this many columns at a time.
    tile_columns: int
    #: Bounds on the number of tiles, each of which adds nodes and loading time: for a deformable
    #: convolution of known sizes, and for one of unknown sizes or narrow groups.
    most_convolution_tiles: int
    convolution_tiles: int
    #: A wider layer has a smaller map, and gets fewer tiles in proportion.
    finely_tiled_channels: int
    #: Each product with a filter keeps a packed copy of it. This bounds a layer's, in elements.
    repacked_elements: int
    #: A larger filter is multiplied with several tiles at once. In a Loop, where it is packed only
    #: once, that happens after the last tile.
    cached_filter_elements: int
    looped_filter_elements: int
    #: A tile in a Loop has at least this many positions, so that reading the filter pays off.
    fewest_tile_rows: int
    #: In a Loop, each GridSample gives about this many elements.
    grid_tile_elements: int
    #: The bounds for grid_sample, and for boxes and queries.
    most_grid_tiles: int
    most_box_tiles: int
    #: From this many channels, a MatMul for each point is the fastest way to blend its pixels.
    shortest_long_row: int
    #: Up to this many channels, a table's row holds all four pixels of a point.
    longest_patched_row: int
    #: Narrow offset groups are convolved in up to this many parts.
    most_group_parts: int
    #: How many boxes greedy and matrix NMS take at a time, and how many pairs of polygons.
    greedy_block: int
    matrix_block: int
    polygon_pairs: int
    #: How many candidates, of all classes, an NMS of fixed shapes ranks and compares at a time.
    ranked_block: int
    #: Whether the rewrites of paddle_passes/tuned/ are known to pay.
    tuned_passes: bool
    #: From this many tokens, attention runs one head at a time. With 0, it never does.
    shortest_split_attention: int


CPU = Tuning(
    in_one_piece=False,
    tile_elements=1 << 18,
    tile_columns=32,
    most_convolution_tiles=80,
    convolution_tiles=32,
    finely_tiled_channels=128,
    repacked_elements=5 << 19,
    cached_filter_elements=1 << 18,
    looped_filter_elements=1 << 20,
    fewest_tile_rows=48,
    grid_tile_elements=1 << 19,
    most_grid_tiles=16,
    most_box_tiles=128,
    shortest_long_row=48,
    longest_patched_row=16,
    most_group_parts=8,
    greedy_block=128,
    matrix_block=64,
    polygon_pairs=2048,
    ranked_block=256,
    tuned_passes=True,
    shortest_split_attention=0,
)

#: OpenVINO fuses whole attention, so only a file for onnxruntime alone may split it.
ONNXRUNTIME = replace(CPU, shortest_split_attention=512)
#: CPU is for onnxruntime and OpenVINO. Other runtimes have other layouts and kernels.
OTHER_CPU = replace(CPU, tuned_passes=False)
#: An engine's builder takes time for each node, and each trip of a loop waits for the host.
GPU = replace(OTHER_CPU, in_one_piece=True, ranked_block=1024)
NPU = replace(OTHER_CPU, in_one_piece=True)

TUNINGS = {"cpu": CPU, "onnxruntime": ONNXRUNTIME, "other_cpu": OTHER_CPU, "gpu": GPU, "npu": NPU}
