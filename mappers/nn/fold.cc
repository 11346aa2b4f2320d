#include "core/mapper.h"
#include "nn/window.h"

namespace p2o {
namespace {

class ColumnOp : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  SlidingWindow WindowOver(const Dims& sizes) {
    const Ints pads = Attr<Ints>("paddings");  // Top, left, bottom, right.
    Require(pads.size() == 4 && sizes.size() == 2, "it does not work on two spatial axes");
    return {sizes,
            Attr<Ints>("kernel_sizes"),
            Attr<Ints>("strides"),
            Attr<Ints>("dilations"),
            {pads[0], pads[2], pads[1], pads[3]}};
  }

  const Value x_ = Input("x");
};

class Unfold final : public ColumnOp {
 public:
  using ColumnOp::ColumnOp;

  void Opset7() override { Output("out", WindowOver(Part(x_.dims(), 2)).Columns(x_)); }
};
P2O_MAPPER(Unfold, Signature({"unfold"}, {"x"}, {"out"}));

class Fold final : public ColumnOp {
 public:
  using ColumnOp::ColumnOp;

  void Opset7() override {
    RequireRank(x_, 3);
    const SlidingWindow window = WindowOver(ToDims(Attr<Ints>("output_sizes")));
    const Dims kernel = ToDims(window.kernel), counts = window.Counts();
    const Dims leading = {x_.dim(0), x_.dim(1) / Product(kernel)};
    Value image = Transpose(Reshape(x_, Join({leading, kernel, counts})), {0, 1, 2, 4, 3, 5});
    image = Reshape(image, Join({leading, {kernel[0] * counts[0], kernel[1] * counts[1]}}));
    image = Pad(image, Dims(4, 0), {0, 0, 1, 1});
    for (int64_t axis : {0, 1}) {
      image = Reduce("ReduceSum", Gather(image, Sources(window, axis), 2 + axis), {2 + axis});
    }
    Output("out", image);
  }

 private:
  // Column p lists the (tap, place) pairs that land on pixel p, filled up with the index of a zero.
  Value Sources(const SlidingWindow& window, size_t axis) const {
    constexpr int64_t kMostEntries = 1 << 24;
    const int64_t size = window.sizes[axis].number(), count = window.Count(axis).number();
    const int64_t taps = window.kernel[axis];
    Require(size > 0 && count > 0 && std::max(size, count) <= kMostEntries / taps,
            "its output sizes are out of range");
    Ints table(size, taps * count), filled(size, 0);
    for (int64_t source = 0; source < taps * count; ++source) {
      const int64_t pixel = source / count * window.dilations[axis] +
                            source % count * window.strides[axis] - window.before[axis].number();
      if (pixel < 0 || pixel >= size) continue;
      const size_t row = filled[pixel]++;
      table.resize(std::max(table.size(), (row + 1) * size), taps * count);
      table[row * size + pixel] = source;
    }
    return g.Constant(DType::kInt64, {static_cast<int64_t>(table.size()) / size, size}, table);
  }
};
P2O_MAPPER(Fold, Signature({"fold"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
