#include "core/mapper.h"
#include "nn/attempt.h"
#include "nn/window.h"

namespace p2o {
namespace {

class ConvolutionOp : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  Attributes OnnxAttributes(const Attribute& padding) const {
    return {{"kernel_shape", window_.kernel},
            {"strides", window_.strides},
            {"dilations", window_.dilations},
            {"group", groups_},
            padding};
  }

  // In one node, if the target takes the bias there.
  Value WithBias(const char* type, const Value& x, const Attributes& attributes) const {
    const auto whole = [&] { return g.Op(type, {x, filter_, bias_}, attributes); };
    const Value out = bias_ ? Attempt(g, type, whole) : Value();
    return out ? out : PlusBias(g.Op(type, {x, filter_}, attributes));
  }

  Value PlusBias(const Value& out) const {
    return bias_ ? out + ViewedAgainst(bias_, out, 1) : out;
  }

  // ONNX does not check this, and the runtime would only when it runs.
  void RequireChannels(const Dim& wanted) const {
    const int64_t found = x_.shape().at(x_.Axis(1));
    if (found == Value::kUnknownSize || !wanted.known() || wanted.Is(found)) return;
    std::string reason = "its filter takes " + std::to_string(wanted.number()) +
                         " channels, and its input has " + std::to_string(found);
    if (wanted.Is(Input("x").shape()[order_.last() ? 1 : x_.rank() - 1])) {
      reason += order_.last() ? "; the channels seem to be first, and the model takes them last"
                              : "; the channels seem to be last, and the model takes them second";
    }
    throw Unsupported(reason);
  }

  Ints Kernel() const {
    Ints kernel;
    for (int64_t axis = filter_.Axis(2); axis < filter_.rank(); ++axis) {
      kernel.push_back(filter_.FixedSize(axis, "the size of the kernel"));
    }
    return kernel;
  }

  const ChannelOrder order_{Attr<std::string>("data_format")};
  const Value x_ = order_.ToOnnx(Input("x")), filter_ = Input("filter");
  const Value bias_ = OptionalInput("bias");  // From a GPU build, or from fold_affine.
  const int64_t groups_ = Attr<int64_t>("groups");
  const SlidingWindow window_{Part(x_.dims(), 2),     Kernel(),
                              Attr<Ints>("strides"),  Attr<Ints>("dilations"),
                              Attr<Ints>("paddings"), Attr<std::string>("padding_algorithm")};
};

class Convolution final : public ConvolutionOp {
 public:
  using ConvolutionOp::ConvolutionOp;

  void Opset7() override {
    RequireChannels(filter_.dim(1) * groups_);
    Output("out", order_.FromOnnx(g.Has("Conv", x_.dtype()) ? Native() : PlusBias(ByColumns())));
  }

 private:
  Value Native() const {
    if (const auto padding = window_.OnnxPadding()) {
      return WithBias("Conv", x_, OnnxAttributes(*padding));
    }
    return WithBias("Conv", window_.Padded(x_),
                    OnnxAttributes({"pads", Ints(2 * window_.rank(), 0)}));
  }

  Value ByColumns() const {
    const Dim batch = x_.dim(0), channels = filter_.dim(0),
              depth = Product(Part(filter_.dims(), 1));
    const Dims counts = window_.Counts();
    const Value columns = Reshape(window_.Columns(x_), {batch, groups_, depth, Product(counts)});
    const Value rows = Reshape(filter_, {groups_, channels / groups_, depth});
    return Reshape(MatMul(rows, columns), Join({{batch, channels}, counts}));
  }
};
P2O_MAPPER(Convolution, Signature({"conv2d", "depthwise_conv2d", "conv3d", "depthwise_conv2d_bias",
                                   "depthwise_conv3d_bias"},
                                  {"x", "filter", "bias"}, {"out"}));

class TransposedConvolution final : public ConvolutionOp {
 public:
  using ConvolutionOp::ConvolutionOp;

  void Opset7() override {
    RequireChannels(filter_.dim(0));
    const Dims extra = ExtraSizes();
    const auto pads = KnownInts(Join({window_.before, window_.after})), known = KnownInts(extra);
    if (pads && known &&
        std::equal(known->begin(), known->end(), window_.strides.begin(),
                   [](int64_t size, int64_t stride) { return size >= 0 && size < stride; })) {
      Attributes attributes = OnnxAttributes({"pads", *pads});
      if (*known != Ints(known->size(), 0)) attributes.push_back({"output_padding", *known});
      return Output("out", order_.FromOnnx(WithBias("ConvTranspose", x_, attributes)));
    }
    const Attribute no_padding("pads", Ints(2 * window_.rank(), 0));
    Value out = g.Op("ConvTranspose", {x_, filter_}, OnnxAttributes(no_padding));
    out = Pad(out, Dims(out.rank(), 0), Join({{0, 0}, extra}));
    for (size_t i = 0; i < window_.rank(); ++i) {
      out = Slice(out, 2 + i, window_.before[i], window_.before[i] + PlainSize(i) + extra[i]);
    }
    Output("out", order_.FromOnnx(PlusBias(out)));
  }

 private:
  Dim PlainSize(size_t i) const {
    return (window_.sizes[i] - 1) * window_.strides[i] + window_.Extent(i) - window_.before[i] -
           window_.after[i];
  }

  // What output_size, or else output_padding, adds at the end of each axis.
  Dims ExtraSizes() {
    const Ints padding = Attr<Ints>("output_padding");
    const Dims sizes = Join({InputDims("output_size"), ToDims(Attr<Ints>("output_size", {}))});
    Dims extra = !sizes.empty()    ? sizes
                 : padding.empty() ? Dims(window_.rank(), 0)
                                   : ToDims(padding);
    Require(extra.size() == window_.rank(), "its output size does not fit the input's rank");
    for (size_t i = 0; i < sizes.size(); ++i) extra[i] = sizes[i] - PlainSize(i);
    return extra;
  }
};
P2O_MAPPER(TransposedConvolution,
           Signature({"conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose"},
                     {"x", "filter", "output_size", "bias"}, {"out"}, "not float64"));

}  // namespace
}  // namespace p2o
