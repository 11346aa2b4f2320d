#include "core/mapper.h"
#include "nn/image.h"

namespace p2o {
namespace {

// Negative amounts crop, which the layout's Pad does not promise at every opset.
Value PadOrCrop(Value x, Dims before, Dims after, double fill) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto cut = [](Dim& amount) {
      if (!amount.known() || amount.number() >= 0) return int64_t{0};
      return std::exchange(amount, 0).number();
    };
    const int64_t front = cut(before[axis]), back = cut(after[axis]);
    if (front || back) x = Slice(x, axis, 0 - Dim(front), back ? back : INT64_MAX);
  }
  return Pad(x, before, after, fill);
}

class PadAnyRank final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    const Ints pairs = Attr<Ints>("paddings");
    Require(static_cast<int64_t>(pairs.size()) == 2 * x.rank(), "paddings do not fit the rank");
    Dims before, after;
    for (size_t i = 0; i < pairs.size(); ++i) (i % 2 ? after : before).push_back(pairs[i]);
    const Value fill = Input("pad_value");
    if (const auto known = fill.KnownFloats(); known && known->size() == 1) {
      return Output("out", PadOrCrop(x, before, after, known->front()));
    }
    const Value is_border = PadOrCrop(Full(g, x.dims(), DType::kFloat32, 0), before, after, 1);
    Output("out", Where(Cast(is_border, DType::kBool), Cast(Reshape(fill, {}), x.dtype()),
                        PadOrCrop(x, before, after, 0)));
  }
};
P2O_MAPPER(PadAnyRank, Signature({"pad"}, {"x", "pad_value"}, {"out"}));

class Pad3d final : public Mapper {
 public:
  explicit Pad3d(const MapperContext& context) : Mapper(context) {
    RequireRank(x_, 5);
    const Dims pairs = InputDims("paddings");  // From the last spatial axis to the first.
    Require(pairs.size() == 6, "paddings do not hold six numbers");
    for (size_t i = 0; i < 6; ++i) {
      (i % 2 ? after_ : before_)[order_.first_spatial_axis() + 2 - i / 2] = pairs[i];
    }
  }

  void Opset7() override {
    if (mode_ == "constant") return Output("out", PadOrCrop(x_, before_, after_, fill_));
    const auto pads = KnownInts(Join({before_, after_}));
    if (mode_ != "circular" && pads && *std::min_element(pads->begin(), pads->end()) >= 0 &&
        IsFloat(x_.dtype())) {
      const Attribute mode("mode", mode_ == "reflect" ? "reflect" : "edge");
      return Output("out", g.opset() >= 11 ? g.Op("Pad", {x_, g.Int64s(*pads)}, {mode})
                                           : g.Op("Pad", {x_}, {mode, {"pads", *pads}}));
    }
    Value padded = x_;
    for (int64_t axis = 4; axis > 0; --axis) {
      if (!before_[axis].Is(0) || !after_[axis].Is(0)) padded = Gather(padded, Sources(axis), axis);
    }
    Output("out", padded);
  }

 private:
  Value Sources(int64_t axis) const {
    const Dim size = x_.dim(axis), last = size - 1;
    const Value places = Iota(g, size + before_[axis] + after_[axis]) - before_[axis];
    if (mode_ == "replicate") return Clamp(places, 0, last);
    if (mode_ == "reflect") return -Abs(Abs(places) - last) + last;
    const Value positive = places + size * Max(before_[axis], 0);
    return positive - positive / size * size;
  }

  std::string Mode() {
    const auto mode = Attr<std::string>("mode");
    Require(mode == "constant" || mode == "reflect" || mode == "replicate" || mode == "circular",
            "its mode is not known");
    return mode;
  }

  const Value x_ = Input("x");
  const ChannelOrder order_{Attr<std::string>("data_format")};
  const std::string mode_ = Mode();
  const double fill_ = Attr<double>("pad_value");
  Dims before_ = Dims(5, 0), after_ = Dims(5, 0);
};
P2O_MAPPER(Pad3d, Signature({"pad3d"}, {"x", "paddings"}, {"out"}));

}  // namespace
}  // namespace p2o
