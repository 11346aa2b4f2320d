#include "core/mapper.h"
#include "math/precision.h"
#include "nn/image.h"

namespace p2o {
namespace {

enum class Method { kNearest, kLinear, kCubic };
// Where output pixel k lies in the input: at ratio * k, or at ratio * (k + 0.5) - 0.5 for kCentres.
enum class Alignment { kCorners, kCentres, kOrigin };

struct ResizedAxis {
  Dim in, out;
  Value scale;  // 0-D float64, if the ratio comes from it and not from the sizes.
  bool out_is_given;

  // A factor by which every runtime, in any float width, gets `out` and the ratio.
  std::optional<double> ExactScale() const {
    double factor = 0;
    if (scale && !out_is_given) {
      factor = scale.KnownFloats().value_or(Floats{0}).at(0);
    } else if (HasRatioOfSizes() && in.known() && out.known() && in.number() > 0) {
      factor = static_cast<double>(out.number()) / static_cast<double>(in.number());
    }
    const bool is_short = factor > 0 && factor <= 256 && factor * 64 == std::floor(factor * 64);
    return is_short ? std::optional(factor) : std::nullopt;
  }

  bool HasWholeScale() const { return ExactScale() && std::fmod(*ExactScale(), 1) == 0; }

  // Whether flooring k * float32(1 / scale), as Paddle does, equals flooring k / scale for all k.
  bool FloorsExactly() const {
    const double factor = ExactScale().value_or(0);
    int exponent = 0;
    if (std::frexp(factor, &exponent) == 0.5) return true;
    return HasWholeScale() && static_cast<float>(1 / factor) * factor >= 1 - 0x1p-25;
  }

  bool HasRatioOfSizes() const {
    if (!scale) return true;
    const auto factor = scale.KnownFloats();
    if (!factor || !in.known() || !out.known()) return false;
    return std::abs(in.number() * factor->at(0) - out.number()) <= 1e-7 * out.number();
  }

  bool IsLongerThanOne() const { return out.known() ? out.number() > 1 : ExactScale() >= 2.0; }
};

class Resizing : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  template <typename Property>
  bool All(Property property) const {
    return std::all_of(axes_.begin(), axes_.end(), [&](const ResizedAxis& axis) {
      return static_cast<bool>((axis.*property)());
    });
  }

  bool HasNativeKernel() const {
    if (!IsFloat(x_.dtype()) || !g.Has(g.opset() >= 10 ? "Resize" : "Upsample", x_.dtype()))
      return false;
    if (method_ != Method::kNearest) return true;
    return alignment_ == Alignment::kOrigin && All(&ResizedAxis::FloorsExactly);
  }

  const char* Mode() const {
    return method_ == Method::kNearest  ? "nearest"
           : method_ == Method::kLinear ? "linear"
                                        : "cubic";
  }

  const char* Coordinates() const {
    if (alignment_ == Alignment::kCorners) return "align_corners";
    if (alignment_ == Alignment::kOrigin) return "asymmetric";
    if (!ZeroesRatioOfOnePixel() || All(&ResizedAxis::IsLongerThanOne)) return "half_pixel";
    Require(method_ == Method::kLinear, "Resize would place a lone pixel elsewhere");
    return "pytorch_half_pixel";
  }

  bool ZeroesRatioOfOnePixel() const {
    return is_older_ || (axes_.size() == 2 && op_name() != "interp_antialias");
  }

  Floats Scales() const {
    Floats scales = {1, 1};
    for (const ResizedAxis& axis : axes_) scales.push_back(*axis.ExactScale());
    return scales;
  }

  Value ScaleTensor() const { return g.Constant(DType::kFloat32, {x_.rank()}, Scales()); }

  Value Upsampled(const Value& x) const {
    if (g.opset() < 9) return g.Op("Upsample", {x}, {{"mode", Mode()}, {"scales", Scales()}});
    return g.Op(g.opset() == 9 ? "Upsample" : "Resize", {x, ScaleTensor()}, {{"mode", Mode()}});
  }

  // One axis at a time. The last goes first: its Gather is the slowest, and the tensor still small.
  Value Gathered() const {
    Value out = x_;
    for (size_t i = axes_.size(); i-- > 0;) {
      out = ResizeAxis(out, order_.first_spatial_axis() + i, axes_[i]);
    }
    return out;
  }

  // In float32, with Paddle's order of operations, on which the nearest pixel depends.
  Value Ratio(const ResizedAxis& axis) const {
    const auto number = [&](const Dim& dim) { return dim.Scalar(g, DType::kFloat32); };
    if (alignment_ == Alignment::kCorners) return number(axis.in - 1) / Max(axis.out - 1, 1);
    Value ratio = number(axis.in) / axis.out;
    if (axis.scale) {
      // Paddle copies the input when no size changes, whatever the scales are.
      Dim change = 0;
      for (const ResizedAxis& each : axes_)
        change = Max(change, Max(each.in - each.out, each.out - each.in));
      const Dim changes = Min(change, 1);
      ratio = Cast(1 / axis.scale, DType::kFloat32) * changes + (1 - changes);
    }
    return ZeroesRatioOfOnePixel() ? ratio * Min(axis.out - 1, 1) : ratio;
  }

  Value ResizeAxis(const Value& x, int64_t position, const ResizedAxis& axis) const {
    Value place = Iota(g, axis.out, DType::kFloat32);
    place =
        alignment_ == Alignment::kCentres ? (place + 0.5) * Ratio(axis) - 0.5 : place * Ratio(axis);
    if (method_ == Method::kLinear) place = Relu(place);
    const Value below = Floor(place), rest = place - below;
    const auto pixels = [&](const Value& index) {
      return Gather(x, Cast(Clamp(index, 0, axis.in - 1), DType::kInt64), position);
    };
    if (method_ == Method::kNearest) {
      return pixels(alignment_ == Alignment::kCorners ? below + Floor(rest * 2) : below);
    }
    Require(IsFloat(x.dtype()), "only floats can be blended");
    const auto term = [&](int64_t offset, const Value& weight) {
      return pixels(below + offset) * ViewedAgainst(Cast(weight, x.dtype()), x, position);
    };
    if (method_ == Method::kLinear) return term(0, 1 - rest) + term(1, rest);
    // Keys' cubic convolution with a = -0.75, for a distance below 1 and for one from 1 to 2.
    const auto inner = [](const Value& d) { return (d * 1.25 - 2.25) * d * d + 1; };
    const auto outer = [](const Value& d) { return ((d * -0.75 + 3.75) * d - 6) * d + 3; };
    const Value t = Cast(rest, x.dtype());
    return term(-1, outer(t + 1)) + term(0, inner(t)) + term(1, inner(1 - t)) +
           term(2, outer(2 - t));
  }

  Method ReadMethod() {
    const auto name = Attr<std::string>("interp_method");
    if (name == "nearest") return Method::kNearest;
    if (name == "bicubic") return Method::kCubic;
    Require(name == "linear" || name == "bilinear" || name == "trilinear", "its mode is not known");
    return Method::kLinear;
  }

  Alignment ReadAlignment() {
    const bool from_origin = Attr<int64_t>("align_mode") != 0;
    if (Attr<bool>("align_corners")) return Alignment::kCorners;
    if (method_ == Method::kCubic) return Alignment::kCentres;
    return method_ == Method::kNearest || from_origin ? Alignment::kOrigin : Alignment::kCentres;
  }

  // One for each axis, or none.
  Values ReadScales(size_t count) {
    Values scales;
    const Floats numbers = Attr<Floats>("scale");
    if (const Value tensor = OptionalInput("scale")) {
      const Value all = Expand(Cast(Reshape(tensor, {-1}), DType::kFloat64), {Dim(count)});
      for (size_t i = 0; i < count; ++i) scales.push_back(Gather(all, g.Scalar(DType::kInt64, i)));
    } else if (numbers.size() >= count) {
      for (size_t i = 0; i < count; ++i) {
        Require(numbers[i] > 0 && numbers[i] < 1e6, "a scale is out of range");
        scales.push_back(g.Scalar(DType::kFloat64, numbers[i]));
      }
    }
    return scales;
  }

  // Paddle takes the sizes from the first that it has of size_list, size, the scales and out_*.
  std::vector<ResizedAxis> ReadAxes() {
    Require(x_.rank() >= 3 && x_.rank() <= 5, "its input does not have 3 to 5 axes");
    const size_t count = x_.rank() - 2;
    const Dims fixed = {Attr<int64_t>("out_d"), Attr<int64_t>("out_h"), Attr<int64_t>("out_w")};
    Values scales = ReadScales(count);
    Dims sizes = InputDims("size_list");
    if (!sizes.empty()) scales.clear();
    if (sizes.empty() && OptionalInput("size"))
      sizes = ToDims(Reshape(Input("size"), {Dim(count)}));
    if (sizes.empty() && scales.empty()) sizes = Part(fixed, 3 - count);
    Require(sizes.empty() || sizes.size() == count, "its sizes do not fit the input's rank");

    std::vector<ResizedAxis> axes;
    for (size_t i = 0; i < count; ++i) {
      const Dim in = x_.dim(order_.first_spatial_axis() + i);
      const Value scale = scales.empty() ? Value() : scales[i];
      const DType precision = is_older_ ? DType::kFloat32 : DType::kFloat64;
      const Dim out =
          sizes.empty() ? Dim(Cast(Cast(scale, precision) * in, DType::kInt64)) : sizes[i];
      Require(!out.known() || out.number() > 0, "an output size is not positive");
      axes.push_back({in, out, scale, !sizes.empty()});
    }
    return axes;
  }

  const Value x_ = Input("x");
  // Before Paddle 3.3, where 10 * 0.7 is 7 and a lone pixel is the first one at every rank.
  const bool is_older_ = Attr<bool>("older_kernel", false);
  const ChannelOrder order_{Attr<std::string>("data_format")};
  const Method method_ = ReadMethod();
  const Alignment alignment_ = ReadAlignment();
  const std::vector<ResizedAxis> axes_ = ReadAxes();
};

class Interpolate final : public Resizing {
 public:
  using Resizing::Resizing;

  // Linear and cubic weights are continuous in the coordinate, so its rounding does not matter.
  void Opset11() override {
    Require(HasNativeKernel(), "Resize would pick other pixels");
    Attributes attributes = {{"mode", Mode()}, {"coordinate_transformation_mode", Coordinates()}};
    if (method_ == Method::kNearest) attributes.push_back({"nearest_mode", "floor"});
    const Value x = order_.ToOnnx(x_);
    const Value none = g.opset() >= 13 ? Value() : g.Constant(DType::kFloat32, {0}, Floats{});
    const bool corners = alignment_ == Alignment::kCorners;
    Values inputs = {x, none};
    if (All(&ResizedAxis::HasWholeScale) || (!corners && All(&ResizedAxis::ExactScale))) {
      inputs.push_back(ScaleTensor());
    } else {
      Require(corners || All(&ResizedAxis::HasRatioOfSizes), "Resize would round the sizes");
      Dims sizes = Part(x.dims(), 0, 2);
      for (const ResizedAxis& axis : axes_) sizes.push_back(axis.out);
      inputs.insert(inputs.end(), {none, ToTensor(g, sizes)});
    }
    Output("out", order_.FromOnnx(g.Op("Resize", inputs, attributes)));
  }

  void Opset7() override {
    const bool upsample_fits = g.opset() < 11 && alignment_ == Alignment::kOrigin &&
                               HasNativeKernel() && All(&ResizedAxis::HasWholeScale);
    Output("out", upsample_fits ? order_.FromOnnx(Upsampled(order_.ToOnnx(x_))) : Gathered());
  }
};
P2O_MAPPER(Interpolate, Signature({"nearest_interp", "linear_interp", "bilinear_interp",
                                   "trilinear_interp", "bicubic_interp"},
                                  {"x", "size", "size_list", "scale"}, {"out"}, kOnlyFinite)
                            .InFloat32());

// When shrinking, the filter widens to cover all the pixels. Each axis is a product with a matrix.
class Antialiased final : public Resizing {
 public:
  using Resizing::Resizing;

  void Opset7() override {
    Require(IsFloat(x_.dtype()) && method_ != Method::kNearest, "only floats can be blended");
    Value out = x_;
    for (size_t i = axes_.size(); i-- > 0;) {
      const int64_t position = order_.first_spatial_axis() + i;
      out = MoveAxis(MatMul(MoveAxis(out, position, -1), Weights(axes_[i])), -1, position);
    }
    Output("out", out);
  }

 private:
  // [in, out]
  Value Weights(const ResizedAxis& axis) const {
    Value ratio = Ratio(axis);
    if (alignment_ == Alignment::kCorners) ratio = ratio * Min(axis.out - 1, 1);
    const Value centres = (Iota(g, axis.out, DType::kFloat32) + 0.5) * ratio;
    const Value pixels = Unsqueeze(Iota(g, axis.in, DType::kFloat32) + 0.5, {1});
    const Value d = Cast(Abs(pixels - centres) / Maximum(ratio, 1), x_.dtype());
    Value weights = Relu(1 - d);
    if (method_ == Method::kCubic) {  // Keys' cubic convolution with a = -0.5.
      const Value outer = Where(Less(d, 2), ((d * -0.5 + 2.5) * d - 4) * d + 2, 0);
      weights = Where(Less(d, 1), (d * 1.5 - 2.5) * d * d + 1, outer);
    }
    const Value total = Reduce("ReduceSum", weights, {0});
    return weights / Where(Not(Equal(total, 0)), total, 1);
  }
};
P2O_MAPPER(Antialiased, Signature({"interp_antialias"}, {"x", "size", "size_list", "scale"},
                                  {"out"}, std::string("only floats; ") + kOnlyFinite)
                            .InFloat32());

}  // namespace
}  // namespace p2o
