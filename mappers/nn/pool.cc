#include "core/mapper.h"
#include "math/precision.h"
#include "nn/window.h"

namespace p2o {
namespace {

// The stretches of one axis that are pooled: [begin, end) for each result, none above `width` long.
struct Bins {
  Value begin, end;
  Dim width;
  Value divisor;

  // [width, results]. Past the end of its bin, a tap reads the filler at index `size`.
  Value Taps(const Dim& size) const {
    const Value taps = Unsqueeze(Iota(begin.graph(), width), {1}) + begin;
    return (taps - size) * Cast(Less(taps, end), DType::kInt64) + size;
  }
};

Value GatherBins(const Value& x, int64_t axis, const Bins& bins, double filler) {
  Dims after(x.rank(), 0);
  after[axis] = 1;
  return Gather(Pad(x, Dims(x.rank(), 0), after, filler), bins.Taps(x.dim(axis)), axis);
}

// ONNX's ceil_mode is not used: runtimes and shape inference disagree on its last window. More
// padding at the end gives the same windows at every opset.
class Pool final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(x_.rank() > 2 && kernel_.size() == sizes_.size(), "its kernel does not fit the rank");
    // No API saves these forms, and Paddle's kernel disagrees with its own shape inference on them.
    Require(!adaptive_ || !(global_ || (is_max_ && op_name().rfind("pool", 0) == 0)),
            "adaptive is set together with global_pooling or the pooling type max");
    const bool whole = global_ || (adaptive_ && KnownInts(kernel_) == Ints(kernel_.size(), 1));
    const auto serves = [&](const char* type) {
      return !IsUsed("mask") && g.Has(type, x_.dtype());
    };
    const char* global_type = is_max_ ? "GlobalMaxPool" : "GlobalAveragePool";
    const bool native = serves(is_max_ ? "MaxPool" : "AveragePool");
    Value out;
    if (whole && serves(global_type)) {
      out = g.Op(global_type, {x_});
    } else if (whole || adaptive_) {
      const auto even = native && !whole ? EvenWindow() : std::nullopt;
      out = even ? Native(*even) : Gathered(AdaptiveBins(whole ? Dims(sizes_.size(), 1) : kernel_));
    } else {
      const SlidingWindow window = Window();
      out = native && OnnxAgrees(window) ? Native(window) : Gathered(WindowBins(window));
    }
    Output("out", order_.FromOnnx(out));
  }

 private:
  SlidingWindow Window() const {
    const auto kernel = KnownInts(kernel_);
    Require(kernel.has_value(), "its kernel size is computed at run time");
    SlidingWindow window(sizes_, *kernel, strides_, {}, paddings_, algorithm_);
    for (size_t i = 0; i < window.rank(); ++i) {
      const int64_t stride = strides_[i];
      const Dim slack = sizes_[i] + window.before[i] + window.after[i] - window.kernel[i];
      // Paddle's division rounds toward zero, so it takes one window that overhangs the input.
      const bool overhangs = slack.known() && slack.number() < 0 && slack.number() > -stride;
      if (stride == 1 || !(ceil_mode_ || overhangs)) continue;
      window.after[i] =
          window.after[i] + (slack.known() ? (stride - slack % stride) % stride : stride - 1);
      window.same = false;
    }
    return window;
  }

  // The fixed window that adaptive pooling comes to when the sizes divide.
  std::optional<SlidingWindow> EvenWindow() const {
    const auto sizes = KnownInts(sizes_), counts = KnownInts(kernel_);
    if (!sizes || !counts) return std::nullopt;
    Ints kernel;
    for (size_t i = 0; i < sizes->size(); ++i) {
      if ((*counts)[i] < 1 || (*sizes)[i] % (*counts)[i] != 0) return std::nullopt;
      kernel.push_back((*sizes)[i] / (*counts)[i]);
    }
    return SlidingWindow(sizes_, kernel, kernel, {}, Ints(kernel.size(), 0));
  }

  // Paddle counts as much padding at the end as there is at the start, whatever was asked for.
  bool OnnxAgrees(const SlidingWindow& window) const {
    const bool counts_padding = !is_max_ && !exclusive_;
    if (!KnownInts(Join({window.before, window.after}))) {
      return !counts_padding && window.OnnxPadding();
    }
    for (size_t i = 0; i < window.rank(); ++i) {
      const int64_t before = window.before[i].number(), after = window.after[i].number();
      if (std::max(before, after) >= window.kernel[i]) return false;
      if (counts_padding && after > before) return false;
    }
    return true;
  }

  Value Native(const SlidingWindow& window) const {
    Attributes attributes = {
        {"kernel_shape", window.kernel}, {"strides", window.strides}, *window.OnnxPadding()};
    if (!is_max_) attributes.push_back({"count_include_pad", !exclusive_});
    return g.Op(is_max_ ? "MaxPool" : "AveragePool", {x_}, attributes);
  }

  std::vector<Bins> AdaptiveBins(const Dims& counts) const {
    std::vector<Bins> all;
    for (size_t i = 0; i < counts.size(); ++i) {
      const Dim size = sizes_[i], count = counts[i];
      Require(!count.known() || count.number() > 0, "an output size is not positive");
      const Value scaled = Iota(g, count) * size;
      const Value begin = scaled / count, end = (scaled + (size + count - 1)) / count;
      all.push_back({begin, end, Dim(Reduce("ReduceMax", end - begin, {0})), end - begin});
    }
    return all;
  }

  std::vector<Bins> WindowBins(const SlidingWindow& window) const {
    std::vector<Bins> all;
    for (size_t i = 0; i < window.rank(); ++i) {
      const Value start = Iota(g, window.Count(i)) * window.strides[i] - window.before[i];
      const Value stop = Minimum(start + window.kernel[i], sizes_[i] + window.before[i]);
      const Value begin = Maximum(start, 0), end = Minimum(stop, sizes_[i]);
      all.push_back({begin, end, window.kernel[i], exclusive_ ? end - begin : stop - start});
    }
    return all;
  }

  // One axis at a time. Last to first, so that of equal maxima the first in memory gives the index.
  Value Gathered(const std::vector<Bins>& all) {
    const double lowest =
        IsDouble(x_) ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
    Value out = Widened(x_), index, divisor = g.Scalar(out.dtype(), 1);
    if (IsUsed("mask")) {
      // Counted from the end, so that 0 lies past every place, and stays exact in a float.
      const Value places = Iota(g, Product(sizes_), DType::kInt32) - Product(sizes_);
      index = Expand(Reshape(places, sizes_), x_.dims());
    }
    for (int64_t axis = x_.rank() - 1; axis >= 2; --axis) {
      const Bins& bins = all[axis - 2];
      const Value taps = GatherBins(out, axis, bins, is_max_ ? lowest : 0);
      out = Reduce(is_max_ ? "ReduceMax" : "ReduceSum", taps, {axis});
      divisor = divisor * ViewedAgainst(Cast(bins.divisor, out.dtype()), out, axis);
      if (!index) continue;
      const Value is_below = Less(taps, Unsqueeze(out, {axis}));
      index =
          Reduce("ReduceMin", Where(Not(is_below), GatherBins(index, axis, bins, 0), 0), {axis});
    }
    if (index) Output("mask", index + Product(sizes_));
    return Cast(is_max_ ? out : out / divisor, x_.dtype());
  }

  bool IsMax() {
    const auto type = Attr<std::string>("pooling_type", "max");
    Require(type == "max" || type == "avg", "its pooling type is not known");
    return type == "max";
  }

  const ChannelOrder order_{Attr<std::string>("data_format", "NCHW")};
  const Value x_ = order_.ToOnnx(Input("x"));
  const Dims sizes_ = Part(x_.dims(), 2);
  // For adaptive pooling, the output sizes.
  const Dims kernel_ =
      op_name() == "pool2d" ? InputDims("kernel_size") : ToDims(Attr<Ints>("kernel_size"));
  const Ints strides_ = Attr<Ints>("strides"), paddings_ = Attr<Ints>("paddings");
  const std::string algorithm_ = Attr<std::string>("padding_algorithm", "EXPLICIT");
  const bool is_max_ = IsMax(), exclusive_ = Attr<bool>("exclusive", true);
  const bool global_ = Attr<bool>("global_pooling"), adaptive_ = Attr<bool>("adaptive");
  const bool ceil_mode_ = Attr<bool>("ceil_mode", false);
};
P2O_MAPPER(Pool, Signature({"pool2d", "pool3d", "max_pool2d_with_index", "max_pool3d_with_index"},
                           {"x", "kernel_size"}, {"out", "mask"}, kNanMayBeLost));

}  // namespace
}  // namespace p2o
