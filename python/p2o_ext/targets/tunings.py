"""Which of several right graphs a kind of processor runs fastest. Mappers ask `g.tuning()`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    #: Sampling is cut into tiles that gather about this many elements each.
    tile_elements: int
    #: Matrix kernels work on this many columns at a time.
    tile_columns: int
    #: Bounds on the number of tiles, since each adds nodes and loading time. The first is for a
    #: deformable convolution of up to 128 channels; the last is for boxes and for queries.
    most_convolution_tiles: int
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


CPU = Tuning(
    tile_elements=1 << 18,
    tile_columns=32,
    most_convolution_tiles=50,
    most_grid_tiles=16,
    most_box_tiles=128,
    shortest_long_row=48,
    longest_patched_row=16,
    most_group_parts=8,
    greedy_block=128,
    matrix_block=64,
    polygon_pairs=2048,
)

TUNINGS = {"cpu": CPU}
