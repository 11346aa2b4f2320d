#include "core/mapper.h"
#include "math/precision.h"
#include "math/reduction.h"
#include "nn/image.h"

namespace p2o {
namespace {

// Spelled as runtimes expect it when they fuse a LayerNormalization.
Value Standardized(const Value& x, const Ints& axes, double epsilon) {
  Graph& g = x.graph();
  const Value centred = x - Reduce("ReduceMean", x, axes, true);
  const bool must_not_fuse = IsDouble(x) && g.HasQuirk("float32_layer_norm");
  const Value squares =
      must_not_fuse ? centred * centred : g.Op("Pow", {centred, g.Scalar(x.dtype(), 2)});
  const Value variance = Reduce("ReduceMean", squares, axes, true);
  return centred / Sqrt(variance + epsilon);
}

bool IsAll(const Value& x, double number) {
  const auto known = x.KnownFloats();
  return known && *known == Floats(known->size(), number);
}

class Normalization : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  // An operand in the dtype of `x`, or `count` times `absent`.
  Value Parameter(const std::string& name, const Value& x, const Dim& count, double absent) const {
    const Value given = OptionalInput(name);
    return given ? Cast(given, x.dtype()) : Full(g, {count}, x.dtype(), absent);
  }

  // Applies the scale and the bias, where present, viewed with the sizes `dims`.
  Value Affine(Value y, const Dims& dims) const {
    const auto viewed = [&](const Value& given) { return Reshape(Cast(given, y.dtype()), dims); };
    const Value scale = OptionalInput("scale"), bias = OptionalInput("bias");
    if (scale && !IsAll(scale, 1)) y = y * viewed(scale);
    if (bias && !IsAll(bias, 0)) y = y + viewed(bias);
    return Cast(y, x_.dtype());
  }

  Value AffinePerChannel(const Value& y) const {
    return Affine(y, Join({{-1}, Dims(y.rank() - 1 - y.Axis(1), 1)}));
  }

  bool HasInstanceNorm() const { return g.Has("InstanceNormalization", x_.dtype()); }

  const ChannelOrder order_{Attr<std::string>("data_format", "NCHW")};
  const Value x_ = order_.ToOnnx(Input("x"));
  const double epsilon_ = Attr<double>("epsilon");
};

class BatchNorm final : public Normalization {
 public:
  using Normalization::Normalization;

  void Opset7() override {
    Ignore("momentum", "only updates the running statistics");
    const bool is_test = Attr<bool>("is_test"), global = Attr<bool>("use_global_stats");
    const bool trainable = Attr<bool>("trainable_statistics");
    Output("out", order_.FromOnnx(global || (is_test && !trainable) ? BySavedStatistics()
                                                                    : ByBatchStatistics()));
  }

 private:
  Value BySavedStatistics() const {
    // A float16 model keeps its statistics in float32, where a variance may pass 65504.
    const Value x = Input("variance").dtype() == x_.dtype() ? x_ : Widened(x_);
    const Value mean = Cast(Input("mean"), x.dtype()),
                variance = Cast(Input("variance"), x.dtype());
    const Dim channels = mean.dim(0);
    const Values operands = {x, Parameter("scale", x, channels, 1),
                             Parameter("bias", x, channels, 0), mean, variance};
    return Cast(g.Op("BatchNormalization", operands, {{"epsilon", epsilon_}}), x_.dtype());
  }

  Value ByBatchStatistics() const {
    Ints axes = AxesFrom(x_.Axis(1), x_);
    axes[0] = 0;
    return AffinePerChannel(Standardized(Widened(x_), axes, epsilon_));
  }
};
P2O_MAPPER(BatchNorm,
           Signature({"batch_norm", "sync_batch_norm"}, {"x", "mean", "variance", "scale", "bias"},
                     {"out"}, "the running statistics are never updated"));

class InstanceNorm final : public Normalization {
 public:
  using Normalization::Normalization;

  void Opset7() override {
    if (!HasInstanceNorm() || x_.rank() < 3) {
      return Output("y", AffinePerChannel(Standardized(Widened(x_), AxesFrom(2, x_), epsilon_)));
    }
    const Values operands = {x_, Parameter("scale", x_, x_.dim(1), 1),
                             Parameter("bias", x_, x_.dim(1), 0)};
    Output("y", g.Op("InstanceNormalization", operands, {{"epsilon", epsilon_}}));
  }
};
P2O_MAPPER(InstanceNorm, Signature({"instance_norm"}, {"x", "scale", "bias"}, {"y"}).InFloat32());

// ONNX's GroupNormalization changed meaning between opsets 18 and 21, and few runtimes have it.
class GroupNorm final : public Normalization {
 public:
  using Normalization::Normalization;

  void Opset7() override {
    const int64_t groups = Attr<int64_t>("groups");
    Require(groups >= 1 && groups < (1 << 24), "groups is out of range");
    const Dims dims = x_.dims();
    Value y = Reshape(x_, {x_.dim(0), groups, Product(Part(dims, 1)) / groups});
    if (HasInstanceNorm()) {
      const Value ones = Full(g, {groups}, y.dtype(), 1), zeros = Full(g, {groups}, y.dtype(), 0);
      y = g.Op("InstanceNormalization", {y, ones, zeros}, {{"epsilon", epsilon_}});
    } else {
      y = Standardized(Widened(y), {2}, epsilon_);
    }
    Output("y", order_.FromOnnx(AffinePerChannel(Reshape(y, dims))));
  }
};
P2O_MAPPER(GroupNorm, Signature({"group_norm"}, {"x", "scale", "bias"}, {"y"}).InFloat32());

class LayerNorm final : public Normalization {
 public:
  using Normalization::Normalization;

  void Opset17() override {
    Require(!IsDouble(x_), "LayerNormalization computes in float32");
    const Dim count = Product(dims_);
    Output("out", g.Op("LayerNormalization",
                       {x_, Reshape(Parameter("scale", x_, count, 1), dims_),
                        Reshape(Parameter("bias", x_, count, 0), dims_)},
                       {{"axis", first_axis_}, {"epsilon", epsilon_}}));
  }

  void Opset7() override {
    Output("out", Affine(Standardized(Widened(x_), AxesFrom(first_axis_, x_), epsilon_), dims_));
  }

 private:
  const int64_t first_axis_ = x_.Axis(Attr<int64_t>("begin_norm_axis"));
  const Dims dims_ = Part(x_.dims(), first_axis_);
};
P2O_MAPPER(LayerNorm, Signature({"layer_norm"}, {"x", "scale", "bias"}, {"out"}));

// A frozen batch norm, in detectors of Paddle 1 and 2.
class AffineChannel final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    const int64_t axis = ChannelOrder(Attr<std::string>("data_layout")).last() ? -1 : 1;
    Output("out",
           x * ViewedAgainst(Input("scale"), x, axis) + ViewedAgainst(Input("bias"), x, axis));
  }
};
P2O_MAPPER(AffineChannel, Signature({"affine_channel"}, {"x", "scale", "bias"}, {"out"}));

}  // namespace
}  // namespace p2o
