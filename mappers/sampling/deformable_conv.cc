#include "core/mapper.h"
#include "sampling/pixel_table.h"

namespace p2o {
namespace {

// A slot is one kernel tap of one deformable group, in the order of the mask's channels.
class DeformableConv final : public Mapper {
 public:
  explicit DeformableConv(const MapperContext& context) : Mapper(context) {
    Require(x_.rank() == 4 && offset_.rank() == 4 && filter_.rank() == 4 &&
                (!mask_ || mask_.rank() == 4),
            "its operands are not 4-D");
    Require(strides_.size() == 2 && paddings_.size() == 2 && dilations_.size() == 2,
            "its strides, paddings and dilations are not pairs");
    Require(groups_ >= 1 && offset_groups_ >= 1, "a number of groups is not positive");
    const Dim slots = Dim(offset_groups_) * filter_.dim(2) * filter_.dim(3);
    Require(MayEqual(offset_.dim(1), slots * 2) && (!mask_ || MayEqual(mask_.dim(1), slots)),
            "its offsets or mask do not fit its kernel");
    Require(MayEqual(x_.dim(1), filter_.dim(1) * groups_) &&
                MayEqual(x_.dim(1) % offset_groups_, 0) && MayEqual(filter_.dim(0) % groups_, 0),
            "its channels do not fit its groups");
  }

  void Opset19() override {
    Values inputs = {x_, filter_, offset_};
    if (mask_) inputs.insert(inputs.end(), {Value(), mask_});
    const Ints pads = {paddings_[0], paddings_[1], paddings_[0], paddings_[1]};
    const Value out = g.Op("DeformConv", inputs,
                           {{"strides", strides_},
                            {"pads", pads},
                            {"dilations", dilations_},
                            {"group", groups_},
                            {"offset_group", offset_groups_}});
    Output("out", out);
  }

  // One GridSample per kernel tap, which keeps the channels first and the samples small.
  void Opset16() override {
    Require(g.HasFast("GridSample") && x_.dtype() == DType::kFloat32 &&
                PixelTable(x_, offset_groups_).HasShortRows() && !x_.dim(0).Is(0),
            "gathering is the better form");
    const Dim images = x_.dim(0), planes = images * offset_groups_;
    const Dims pixels = Part(offset_.dims(), 2), sizes = Part(x_.dims(), 2);
    const int64_t taps = KernelTaps();
    const auto by_tap = [&](const Value& x) {
      return Reshape(x, {planes, taps, Product(pixels), 1});
    };
    Values grid;
    for (int64_t axis : {1, 0}) {
      const Value at = by_tap(Offsets(axis) + Squeeze(Anchors(axis), {1, 2}));
      const Value bounded = Where(Touches({at}, {sizes[axis]}), at, -2);
      grid.push_back((bounded + 0.5) / (Operand(sizes[axis]).Like(at) * 0.5) - 1);
    }
    const Value maps = Reshape(x_, Join({{planes, x_.dim(1) / offset_groups_}, sizes}));
    const Values grids = SplitEvenly(Concat(grid, 3), 1, taps);
    const Values masks =
        mask_ ? SplitEvenly(Reshape(mask_, {planes, taps, 1, Product(pixels)}), 1, taps) : Values();
    const Value filters =
        Reshape(filter_, {groups_, filter_.dim(0) / groups_, filter_.dim(1), taps});
    Value sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      Value samples = g.Op("GridSample", {maps, grids[tap]});
      if (mask_) samples = samples * masks[tap];
      const Value term =
          MatMul(Gather(filters, g.Scalar(DType::kInt64, tap), 3),
                 Reshape(samples, {images, groups_, filter_.dim(1), Product(pixels)}));
      sum = sum ? sum + term : term;
    }
    Output("out", Reshape(sum, OutputDims()));
  }

  // Samples every slot for a tile of output pixels, then contracts the tile with the filter.
  void Opset7() override {
    if (x_.dim(0).Is(0)) return Output("out", Full(g, OutputDims(), x_.dtype(), 0));
    const PixelTable table(x_, offset_groups_);
    const Values at = {SlotsFirst(Offsets(0)) + Anchors(0), SlotsFirst(Offsets(1)) + Anchors(1)};
    const Taps taps = table.Bilinear({at, Planes(), Touches(at, Part(x_.dims(), 2))},
                                     NonFinite::kZero, mask_ ? SlotsFirst(mask_) : Value());
    const Dim positions = x_.dim(0) * offset_.dim(2) * offset_.dim(3);
    const Dim gathered = x_.dim(1) * KernelTaps() * 4;
    Values tiles;
    if (table.HasShortRows() || groups_ > 1) {
      tiles = BlendPatches(table.Patches(), taps, TileCount(positions, gathered, 32),
                           [&](const Value& samples) { return ContractPlanes(samples); });
    } else {
      tiles = BlendRows(table.Rows(), JoinTaps(taps, 1, 3), TileCount(positions, gathered, 8),
                        [&](const Value& samples) { return ContractRows(samples); });
    }
    Output("out", JoinChannelsFirst(tiles, OutputDims()));
  }

 private:
  static bool MayEqual(const Dim& a, const Dim& b) {
    return !a.known() || !b.known() || a.number() == b.number();
  }

  int64_t Kernel(int64_t axis) const { return filter_.FixedSize(2 + axis, "the kernel's size"); }
  int64_t KernelTaps() const {
    const int64_t taps = (Dim(Kernel(0)) * Kernel(1)).number();
    Require(taps >= 1 && taps <= kMostSlots / offset_groups_, "its kernel's size is out of range");
    return taps;
  }
  int64_t Slots() const { return offset_groups_ * KernelTaps(); }
  Dims OutputDims() const { return {x_.dim(0), filter_.dim(0), offset_.dim(2), offset_.dim(3)}; }

  // [images, slots, height, width], along y (0) or x (1).
  Value Offsets(int64_t axis) const {
    const Value pairs = Reshape(offset_, {x_.dim(0), Slots(), 2, offset_.dim(2), offset_.dim(3)});
    return Gather(pairs, g.Scalar(DType::kInt64, axis), 2);
  }

  // [images, slots, height, width] -> [slots, 1, images, height, width]
  Value SlotsFirst(const Value& x) const {
    if (x_.dim(0).Is(1)) return Reshape(x, {Slots(), 1, 1, x.dim(2), x.dim(3)});
    return Unsqueeze(MoveAxis(x, 1, 0), {1});
  }

  // Where each slot samples with no offset: [slots, 1, 1, height, 1] or [slots, 1, 1, 1, width].
  Value Anchors(int64_t axis) const {
    Floats starts;
    for (int64_t slot = 0, slots = Slots(); slot < slots; ++slot) {
      const int64_t tap = axis == 0 ? slot / Kernel(1) % Kernel(0) : slot % Kernel(1);
      starts.push_back(static_cast<double>(tap) * dilations_[axis] - paddings_[axis]);
    }
    const Value steps = Iota(g, offset_.dim(2 + axis), x_.dtype()) * strides_[axis];
    return g.Constant(x_.dtype(), {Slots(), 1, 1, 1, 1}, starts) + Unsqueeze(steps, {1 - axis});
  }

  // [slots, 1, images, 1, 1]
  Value Planes() const {
    const Value group = Reshape(Iota(g, Slots(), DType::kInt32) / KernelTaps(), {-1, 1, 1, 1, 1});
    return group + Unsqueeze(Iota(g, x_.dim(0), DType::kInt32) * offset_groups_, {1, 2});
  }

  // [outputs, slots * channels of a slot], for one conv group.
  Value FilterBySlot() const {
    const Dim outputs = filter_.dim(0), channels = filter_.dim(1);
    const Value split =
        Reshape(filter_, {outputs, offset_groups_, channels / offset_groups_, KernelTaps()});
    return Reshape(Transpose(split, {0, 1, 3, 2}), {outputs, channels * KernelTaps()});
  }

  // The filter is the left operand, because onnxruntime repacks a right one for every tile.
  Value ContractRows(const Value& samples) const {
    const Value filter = FilterBySlot(), rows = Reshape(samples, {-1, filter.dim(1)});
    if (!g.Has("Gemm")) return MatMul(filter, Transpose(rows, {1, 0}));
    if (g.opset() >= 11) return g.Op("Gemm", {filter, rows}, {{"transB", 1}});
    return g.Op("Gemm", {filter, rows, Full(g, {1}, x_.dtype(), 0)}, {{"transB", 1}});
  }

  Value ContractPlanes(const Value& samples) const {
    const Dim depth = filter_.dim(1) * KernelTaps(), outputs = filter_.dim(0);
    if (groups_ == 1) return MatMul(FilterBySlot(), Reshape(samples, {depth, -1}));
    const Value split =
        Reshape(samples, {offset_groups_, KernelTaps(), x_.dim(1) / offset_groups_, -1});
    const Value by_group = Reshape(Transpose(split, {0, 2, 1, 3}), {groups_, depth, -1});
    const Value filter = Reshape(filter_, {groups_, outputs / groups_, depth});
    return Reshape(MatMul(filter, by_group), {outputs, -1});
  }

  static constexpr int64_t kMostSlots = 1 << 20;

  const Value x_ = Input("x"), offset_ = Input("offset"), filter_ = Input("filter");
  const Value mask_ = OptionalInput("mask");
  const Ints strides_ = Attr<Ints>("strides"), paddings_ = Attr<Ints>("paddings");
  const Ints dilations_ = Attr<Ints>("dilations");
  const int64_t groups_ = Attr<int64_t>("groups");
  const int64_t offset_groups_ = Attr<int64_t>("deformable_groups");
  const Ignored batching_ = Ignore("im2col_step", "tunes memory, not results");
};
P2O_MAPPER(DeformableConv, Signature({"deformable_conv"}, {"x", "offset", "filter", "mask"},
                                     {"out"}, "without DeformConv, the kernel's size must be fixed")
                               .InFloat32());

}  // namespace
}  // namespace p2o
