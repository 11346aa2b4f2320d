#include "sampling/deformable_convolution.h"

#include <algorithm>
#include <numeric>

namespace p2o {
namespace {

constexpr int64_t kMostSlots = 1 << 20, kFarInHalf = 1 << 15;

// (y, x) -> [2 * taps, 1, 1]
Value PerChannel(const Value& pair, int64_t taps) {
  return Reshape(Tile(pair, {taps}), {2 * taps, 1, 1});
}

}  // namespace

Dims DeformableConvolution::OutputDims() const {
  return {x.dim(0), filter.dim(0), offset.dim(2), offset.dim(3)};
}

int64_t DeformableConvolution::Kernel(int64_t axis) const {
  return filter.FixedSize(2 + axis, "the kernel's size");
}

int64_t DeformableConvolution::KernelTaps() const {
  const int64_t taps = (Dim(Kernel(0)) * Kernel(1)).number();
  Require(taps >= 1 && taps <= kMostSlots / offset_groups, "its kernel's size is out of range");
  return taps;
}

// Where each slot samples along y (0) or x (1): [images, slots, height, width].
Value DeformableConvolution::Coordinates(int64_t axis) const {
  Graph& g = x.graph();
  const int64_t slots = Slots(), kernel_height = Kernel(0), kernel_width = Kernel(1);
  Floats starts;
  for (int64_t slot = 0; slot < slots; ++slot) {
    const int64_t tap = axis == 0 ? slot / kernel_width % kernel_height : slot % kernel_width;
    starts.push_back(static_cast<double>(tap) * dilations[axis] - paddings[axis]);
  }
  const Value steps = Iota(g, offset.dim(2 + axis), x.dtype()) * strides[axis];
  const Value anchors = g.Constant(x.dtype(), {slots, 1, 1}, starts) + Unsqueeze(steps, {1 - axis});
  const Value pairs = Reshape(offset, {x.dim(0), slots, 2, offset.dim(2), offset.dim(3)});
  return Gather(pairs, g.Scalar(DType::kInt64, axis), 2) + anchors;
}

// What a pixel's place along y (0) or x (1) adds to the offsets: [1, 2 * taps, height or 1, ...].
Value DeformableConvolution::Anchors(int64_t axis) const {
  Graph& g = x.graph();
  const int64_t taps = KernelTaps();
  Floats starts(2 * taps), steps(2);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t place = axis == 0 ? tap / Kernel(1) : tap % Kernel(1);
    starts[2 * tap + axis] = static_cast<double>(place) * dilations[axis] - paddings[axis];
  }
  steps[axis] = static_cast<double>(strides[axis]);
  const Value pixels = Unsqueeze(Iota(g, offset.dim(2 + axis), x.dtype()), {1 - axis});
  const Value anchors = g.Constant(x.dtype(), {2 * taps, 1, 1}, starts) +
                        PerChannel(g.Constant(x.dtype(), {2}, steps), taps) * pixels;
  return Unsqueeze(anchors, {0});
}

// Where each tap samples, times `gain` plus `shift`, which are (y, x): [planes, taps, 2, pixels].
Value DeformableConvolution::AllCoordinates(const Value& gain, const Value& shift) const {
  const int64_t taps = KernelTaps();
  const Dim planes = x.dim(0) * offset_groups;
  Value at =
      Reshape(offset, {planes, 2 * taps, offset.dim(2), offset.dim(3)}) + Anchors(0) + Anchors(1);
  if (gain) {
    at = at * Unsqueeze(PerChannel(gain, taps), {0}) + Unsqueeze(PerChannel(shift, taps), {0});
  }
  return Reshape(at, {planes, taps, 2, offset.dim(2) * offset.dim(3)});
}

// `samples` is [planes, channels of a plane, ...taps and pixels].
Value DeformableConvolution::ContractAtOnce(const Value& samples) const {
  Graph& g = x.graph();
  if (!g.Has("Conv", x.dtype()) || !g.IsConstant(filter)) {
    return Reshape(ContractColumns(samples, offset.dim(2) * offset.dim(3)), OutputDims());
  }
  const Dim depth = filter.dim(1) * KernelTaps();
  const Value columns = Reshape(samples, {x.dim(0), depth * groups, offset.dim(2), offset.dim(3)});
  return g.Op("Conv", {columns, Reshape(filter, {filter.dim(0), depth, 1, 1})},
              {{"kernel_shape", Ints{1, 1}}, {"group", groups}});
}

// Likewise, into [images, groups, outputs of a group, pixels].
Value DeformableConvolution::ContractColumns(const Value& samples, const Dim& pixels) const {
  const Dim depth = filter.dim(1) * KernelTaps();
  const Value columns = Reshape(samples, {x.dim(0), groups, depth, pixels});
  return MatMul(Reshape(filter, {1, groups, filter.dim(0) / groups, depth}), columns);
}

// `grid` is [planes, taps, 2, pixels], with y first. `shares` is the mask of these pixels, if any.
Value DeformableConvolution::SampleGrid(Value grid, const Value& shares) const {
  Graph& g = x.graph();
  const Value maps =
      Reshape(x, {x.dim(0) * offset_groups, x.dim(1) / offset_groups, x.dim(2), x.dim(3)});
  // Paddle reads zeros for NaN, which GridSample leaves open.
  if (g.Has("Where")) grid = Where(Greater(grid, -2), grid, -2);
  const Values y_first = SplitEvenly(Clamp(grid, -2, 2), 2, 2);
  const Value samples =
      g.Op("GridSample", {maps, MoveAxis(Concat({y_first[1], y_first[0]}, 2), 2, 3)});
  return shares ? samples * shares : samples;
}

Value DeformableConvolution::ByOneGather() const {
  const PixelTable table(x, offset_groups);
  Value all = AllCoordinates({}, {});
  // There a far offset is infinite, and its fraction would spread NaN.
  if (x.graph().HasQuirk("half_precision")) all = Clamp(all, -2, kFarInHalf);
  const Dims flat = {all.dim(0), all.dim(3) * KernelTaps()};
  Values at = SplitEvenly(all, 2, 2);
  for (Value& coordinate : at) coordinate = Reshape(coordinate, flat);
  const Value plane = Unsqueeze(Iota(x.graph(), flat[0], DType::kInt32), {1});
  const Taps taps = table.Bilinear({at, plane, Touches(at, Part(x.dims(), 2))}, NonFinite::kZero,
                                   mask ? Reshape(mask, flat) : Value());
  return ContractAtOnce(MoveAxis(BlendAtOnce(table.Rows(), taps), 2, 1));
}

Value DeformableConvolution::ByGridSample() const {
  Graph& g = x.graph();
  const Tuning tuning = g.tuning();
  const Dim planes = x.dim(0) * offset_groups, pixels = offset.dim(2) * offset.dim(3);
  const int64_t taps = KernelTaps();
  const Value sizes = Cast(ToTensor(g, Part(x.dims(), 2)), x.dtype());
  const Value gain = 2 / sizes, shift = 1 / sizes - 1;
  const Value shares = mask ? Reshape(mask, {planes, 1, taps, pixels}) : Value();
  if (tuning.in_one_piece) return ContractAtOnce(SampleGrid(AllCoordinates(gain, shift), shares));

  const Value gains = Unsqueeze(gain, {1});
  const Value anchors = Reshape(Anchors(0) + Anchors(1), {1, taps, 2, pixels});
  std::vector<Tiles::Whole> wholes = {{Reshape(offset, {planes, taps, 2, pixels}), 3},
                                      {anchors * gains + Unsqueeze(shift, {1}), 3}};
  if (shares) wholes.push_back({shares, 3});
  const Dim sampled = x.dim(1) * taps;
  const Dim each = Max(tuning.grid_tile_elements / (sampled.known() ? Max(sampled, 1) : taps) /
                           tuning.tile_columns,
                       1) *
                   tuning.tile_columns;
  const int64_t most = tuning.most_grid_tiles;
  const Tiles tiles = Tiles::SuitLoop(g, pixels)
                          ? Tiles::InLoop(pixels, each.number())
                          : Tiles(g, pixels, sampled, most, tuning.tile_columns);
  const Values products = tiles.Map(wholes, -1, [&](const Values& tile) {
    const Value samples = SampleGrid(tile[0] * gains + tile[1], shares ? tile[2] : Value());
    return ContractColumns(samples, tile[0].dim(3));
  });
  return Reshape(Concat(products, -1), OutputDims());
}

Value DeformableConvolution::ByGather() const {
  Graph& g = x.graph();
  const Tuning tuning = g.tuning();
  if (tuning.in_one_piece) return ByOneGather();
  const bool is_narrow = PixelTable(x, offset_groups).HasShortRows();
  if (!is_narrow && groups == 1 && g.IsConstant(filter) && x.dim(1).known() &&
      Tiles::SuitLoop(g, Positions())) {
    return JoinChannelsFirst(RowsInLoop(), OutputDims());
  }
  if (!is_narrow || groups > 1) {
    // Networks have their widest layers on their smallest maps. More tiles run a little faster and
    // load slower, as does the shape arithmetic of unknown sizes.
    const int64_t most =
        KnownInts(OutputDims()) ? tuning.most_convolution_tiles : tuning.convolution_tiles;
    const Dim channels = x.dim(1).known() ? Max(x.dim(1), 1) : 2 * tuning.finely_tiled_channels;
    const int64_t tiles = std::clamp(most * tuning.finely_tiled_channels / channels.number(),
                                     tuning.convolution_tiles / 4, most);
    return JoinChannelsFirst(InTiles(tiles), OutputDims());
  }
  // With many narrow groups the coordinates alone outgrow the cache, so convolve a few at a time.
  const int64_t parts = std::gcd(offset_groups, tuning.most_group_parts);
  const Values xs = SplitEvenly(x, 1, parts), offsets = SplitEvenly(offset, 1, parts);
  const Values filters = SplitEvenly(filter, 1, parts);
  const Values masks = mask ? SplitEvenly(mask, 1, parts) : Values(parts);
  Values sums;
  for (int64_t i = 0; i < parts; ++i) {
    const DeformableConvolution part = {xs[i],     offsets[i], filters[i],
                                        masks[i],  strides,    paddings,
                                        dilations, 1,          offset_groups / parts};
    const Values terms = part.InTiles(tuning.convolution_tiles / std::min<int64_t>(parts, 2));
    sums.resize(terms.size());
    for (size_t j = 0; j < terms.size(); ++j) sums[j] = sums[j] ? sums[j] + terms[j] : terms[j];
  }
  return JoinChannelsFirst(sums, OutputDims());
}

// As the right operand in a Loop, the filter is packed only once, when the model is loaded.
Values DeformableConvolution::RowsInLoop() const {
  const Tuning tuning = x.graph().tuning();
  const PixelTable table(x, offset_groups);
  const Tap taps = JoinTaps(TapsIn(table), 1, 3);
  const Value rows = table.Rows(), right = Transpose(FilterBySlot(), {1, 0});
  const Finish contract = [&](const Value& samples) {
    return MatMul(Reshape(samples, {-1, right.dim(0)}), right);
  };
  // A filter that outgrows the cache is read only once, after the Loop.
  const bool is_large = Product(filter.dims()).number() > tuning.looped_filter_elements;
  const int64_t cached = tuning.tile_elements / Max(right.dim(0) * 4, 1).number();
  const int64_t each = std::max(cached, is_large ? 1 : tuning.fewest_tile_rows);
  const Tiles tiles = Tiles::InLoop(Positions(), each);
  const Value all = BlendRows(rows, taps, tiles, is_large ? Finish() : contract)[0];
  return {Transpose(is_large ? contract(all) : all, {1, 0})};
}

// Each is [outputs, positions].
Values DeformableConvolution::InTiles(int64_t most_tiles) const {
  const PixelTable table(x, offset_groups);
  const Taps taps = TapsIn(table);
  const Dim positions = Positions();
  const Tuning tuning = x.graph().tuning();
  const Dim gathered = x.dim(1) * KernelTaps() * 4, weights = Product(filter.dims());
  if (!table.HasShortRows() && groups == 1 && x.graph().IsConstant(filter) &&
      weights.number() > tuning.cached_filter_elements) {
    // Such a tile has two nodes and not four. Its samples must stay in cache beside its rows.
    const int64_t most = positions.known() ? most_tiles : most_tiles * 5 / 2;
    const Tiles cut(x.graph(), positions, gathered * 3 / 2, most);
    const Values samples = BlendRows(table.Rows(), JoinTaps(taps, 1, 3), cut);
    return ContractInRuns(samples, tuning.repacked_elements / weights.number());
  }
  const Tiles cut(x.graph(), positions, gathered, most_tiles, tuning.tile_columns);
  if (table.HasShortRows() || groups > 1) {
    const bool patches =
        table.channels().known() && table.channels().number() <= tuning.longest_patched_row;
    return BlendPlanes(patches ? table.Patches() : table.Rows(), patches, taps, cut,
                       [&](const Value& samples) { return ContractPlanes(samples); });
  }
  return BlendRows(table.Rows(), JoinTaps(taps, 1, 3), cut,
                   [&](const Value& samples) { return ContractRows(samples); });
}

// [images, slots, height, width] -> [slots, 1, images, height, width]
Value DeformableConvolution::SlotsFirst(const Value& by_image) const {
  if (x.dim(0).Is(1)) return Reshape(by_image, {Slots(), 1, 1, offset.dim(2), offset.dim(3)});
  return Unsqueeze(MoveAxis(by_image, 1, 0), {1});
}

Taps DeformableConvolution::TapsIn(const PixelTable& table) const {
  Graph& g = x.graph();
  const Values at = {SlotsFirst(Coordinates(0)), SlotsFirst(Coordinates(1))};
  const Value group = Reshape(Iota(g, Slots(), DType::kInt32) / KernelTaps(), {-1, 1, 1, 1, 1});
  const Value plane = group + Unsqueeze(Iota(g, x.dim(0), DType::kInt32) * offset_groups, {1, 2});
  return table.Bilinear({at, plane, Touches(at, Part(x.dims(), 2))}, NonFinite::kZero,
                        mask ? SlotsFirst(mask) : Value());
}

// [outputs, slots * channels of a slot], for one conv group.
Value DeformableConvolution::FilterBySlot() const {
  const Dim outputs = filter.dim(0), channels = filter.dim(1);
  const Value split =
      Reshape(filter, {outputs, offset_groups, channels / offset_groups, KernelTaps()});
  return Reshape(Transpose(split, {0, 1, 3, 2}), {outputs, channels * KernelTaps()});
}

// The filter is the left operand, because runtimes repack a right one for every tile.
Value DeformableConvolution::ContractRows(const Value& samples) const {
  Graph& g = x.graph();
  const Value left = FilterBySlot(), rows = Reshape(samples, {-1, left.dim(1)});
  if (!g.Has("Gemm", x.dtype())) return MatMul(left, Transpose(rows, {1, 0}));
  if (g.opset() >= 11) return g.Op("Gemm", {left, rows}, {{"transB", 1}});
  return g.Op("Gemm", {left, rows, Full(g, {1}, x.dtype(), 0)}, {{"transB", 1}, {"beta", 0.0}});
}

// A filter that outgrows the cache is read once for many tiles. As the right operand, it is packed
// when the model is loaded, once for each run.
Values DeformableConvolution::ContractInRuns(const Values& tiles, int64_t most_runs) const {
  const Value right = Transpose(FilterBySlot(), {1, 0});
  const auto count = static_cast<int64_t>(tiles.size());
  const int64_t runs = std::clamp<int64_t>(most_runs, 1, count);
  Values products;
  for (int64_t run = 0; run < runs; ++run) {
    const Values own(tiles.begin() + run * count / runs, tiles.begin() + (run + 1) * count / runs);
    const Value rows = Reshape(Concat(own, 0), {-1, right.dim(0)});
    products.push_back(Transpose(MatMul(rows, right), {1, 0}));
  }
  return products;
}

Value DeformableConvolution::ContractPlanes(const Value& samples) const {
  const Dim depth = filter.dim(1) * KernelTaps(), outputs = filter.dim(0);
  if (groups == 1) return MatMul(FilterBySlot(), Reshape(samples, {depth, -1}));
  const Value split = Reshape(samples, {offset_groups, KernelTaps(), x.dim(1) / offset_groups, -1});
  const Value by_group = Reshape(Transpose(split, {0, 2, 1, 3}), {groups, depth, -1});
  const Value filters = Reshape(filter, {groups, outputs / groups, depth});
  return Reshape(MatMul(filters, by_group), {outputs, -1});
}

}  // namespace p2o
