// Which of several right graphs the target runs fastest. targets/tunings.py explains each knob.
#pragma once

#include <cstdint>

#define P2O_FOR_EACH_KNOB(DO)         \
  DO(bool, in_one_piece)              \
  DO(int64_t, tile_elements)          \
  DO(int64_t, tile_columns)           \
  DO(int64_t, most_convolution_tiles) \
  DO(int64_t, convolution_tiles)      \
  DO(int64_t, finely_tiled_channels)  \
  DO(int64_t, repacked_elements)      \
  DO(int64_t, cached_filter_elements) \
  DO(int64_t, looped_filter_elements) \
  DO(int64_t, fewest_tile_rows)       \
  DO(int64_t, grid_tile_elements)     \
  DO(int64_t, most_grid_tiles)        \
  DO(int64_t, most_box_tiles)         \
  DO(int64_t, shortest_long_row)      \
  DO(int64_t, longest_patched_row)    \
  DO(int64_t, most_group_parts)       \
  DO(int64_t, greedy_block)           \
  DO(int64_t, matrix_block)           \
  DO(int64_t, ranked_block)           \
  DO(int64_t, polygon_pairs)

namespace p2o {

struct Tuning {
#define P2O_DECLARE_KNOB(Type, name) Type name;
  P2O_FOR_EACH_KNOB(P2O_DECLARE_KNOB)
#undef P2O_DECLARE_KNOB
};

}  // namespace p2o
