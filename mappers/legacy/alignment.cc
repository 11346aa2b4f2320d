// Operands that Paddle 1 and 2 gave in another form than today's ops take them.

#include "core/mapper.h"
#include "nn/image.h"
#include "tensor/assumption.h"

namespace p2o {
namespace {

// An element-wise op's `axis` says where the operand of lower rank starts in the other.
class AlignAtAxis final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(axis_ >= 0, "its axis is below -1");
    // Equal ranks leave nothing to align. Paddle 1 shifted such an operand if it ended in ones.
    const auto clash = [](int64_t a, int64_t b) { return a != b && a >= 0 && b >= 0; };
    const Ints &a = x_.shape(), &b = y_.shape();
    const bool differ = !std::equal(a.begin(), a.end(), b.begin(), b.end(), std::not_fn(clash));
    Require(axis_ == 0 || a.size() != b.size() || !differ, "its axis does not fit its operands");
    Output("x", Aligned(x_, y_.rank()));
    Output("y", Aligned(y_, x_.rank()));
  }

 private:
  Value Aligned(const Value& value, int64_t rank) const {
    if (value.rank() >= rank || value.rank() == 0) return value;
    Require(axis_ < rank, "its axis does not fit its operands");
    const int64_t wanted = rank - axis_;
    Ints axes;
    for (int64_t i = std::min(wanted, value.rank()); i < std::max(wanted, value.rank()); ++i) {
      axes.push_back(i);
    }
    return wanted >= value.rank() ? Unsqueeze(value, axes) : Squeeze(value, axes);
  }

  const Value x_ = Input("x"), y_ = Input("y");
  const int64_t axis_ = Attr<int64_t>("axis");
};
P2O_MAPPER(AlignAtAxis, Signature({"align_at_axis"}, {"x", "y"}, {"x", "y"},
                                  "the `axis` of a legacy element-wise op"));

// The sizes that a scale resizes an image to, multiplied in float32.
class ScaledSizes final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x"), given = OptionalInput("scale");
    const Floats numbers = Attr<Floats>("scale");
    const int64_t first = ChannelOrder(Attr<std::string>("data_format")).first_spatial_axis();
    Require(given || !numbers.empty(), "it has no scale");
    const Value scales =
        given ? Cast(Reshape(given, {-1}), DType::kFloat32)
              : g.Constant(DType::kFloat32, {static_cast<int64_t>(numbers.size())}, numbers);
    const Value each = Expand(scales, {x.rank() - 2});
    Dims sizes;
    for (int64_t i = 0; i < x.rank() - 2; ++i) {
      sizes.emplace_back(Cast(Slice(each, 0, i, i + 1) * x.dim(first + i), DType::kInt64));
    }
    Output("out", ToTensor(g, sizes));
  }
};
P2O_MAPPER(ScaledSizes, Signature({"scaled_sizes"}, {"x", "scale"}, {"out"},
                                  "the scale of a legacy interpolation"));

// The bounds that select in Python what these select in a legacy strided_slice or set_value.
class PythonBounds final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const size_t count = axes_.size();
    Require(starts_.size() == count && ends_.size() == count && steps_.size() == count,
            "its bounds do not match its axes");
    Values starts, ends, steps;
    for (size_t i = 0; i < count; ++i) {
      Dim start = starts_[i], end = ends_[i], step = steps_[i];
      if (std::count(dropped_.begin(), dropped_.end(), axes_[i])) {
        end = Choose(Is(start, -1), INT32_MAX, start + 1);
        step = 1;
      } else if (rule_ != "python" && !(step.known() && step.number() > 0)) {
        const Dim size = x_.dim(axes_[i]);
        // Both ops move a start that lies before the axis onto it, and strided_slice an end too.
        const Dim moved = rule_ == "set_value" || rule_ == "from_end" ? end : OntoAxis(end, size);
        const Dim shift = rule_ == "from_either" ? Min(moved - end, 1) * IsNegative(step) : 0;
        end = Choose(IsNegative(step), Choose(Is(end, -1), -INT32_MAX, moved), end);
        start = OntoAxis(start, size);
        if (rule_ == "from_end") {
          start = start - Max(start - (size - 1), 0) * IsNegative(step) -
                  Skipped(start, end, step, size);
        } else if (rule_ == "from_either") {
          start = IfAllAgree(start, Skipped(start, end, step, size) + shift);
        }
      }
      starts.push_back(start.Tensor(g));
      ends.push_back(end.Tensor(g));
      steps.push_back(step.Tensor(g));
    }
    OutputList("starts", starts);
    OutputList("ends", ends);
    OutputList("steps", steps);
  }

 private:
  // Paddle 1 took every step-th element from the end on, and so missed this many at the start.
  static Dim Skipped(const Dim& start, const Dim& end, const Dim& step, const Dim& size) {
    if (step.Is(-1)) return 0;
    const auto place = [&](const Dim& bound) {
      return Max(Min(bound + IsNegative(bound) * size, size - 1), -1);
    };
    return Max(place(start) - place(end) - 1, 0) % Max(0 - step, 1);
  }

  Dim IfAllAgree(const Dim& bound, const Dim& misfit) const {
    if (misfit.Is(0)) return bound;
    return Dim(Assuming(bound.Tensor(g), misfit,
                        "Paddle 1 and 2.6 select other elements with this backward slice, and the "
                        "file does not say which is meant; load the model in the Paddle that you "
                        "run it in, and save it again"));
  }

  // Flags are 0 or 1.
  static Dim IsNegative(const Dim& number) { return 0 - Max(Min(number, 0), -1); }
  static Dim Is(const Dim& number, int64_t negative) {
    const Dim bounded = Max(Min(number, 0), negative - 1);
    return IsNegative(bounded - (negative + 1)) - IsNegative(bounded - negative);
  }
  static Dim Choose(const Dim& flag, const Dim& then, const Dim& otherwise) {
    if (flag.known()) return flag.Is(1) ? then : otherwise;
    return flag * then + (1 - flag) * otherwise;
  }
  static Dim OntoAxis(const Dim& bound, const Dim& size) {
    if (bound.known() && bound.number() >= -1) return bound;
    return Max(bound, 0 - size);
  }

  const Value x_ = Input("x");
  const Ints axes_ = Attr<Ints>("axes"), dropped_ = Attr<Ints>("decrease_axis");
  const std::string rule_ = Attr<std::string>("rule");
  const Dims starts_ = InputDims("starts"), ends_ = InputDims("ends"), steps_ = InputDims("steps");
};
P2O_MAPPER(PythonBounds,
           Signature({"python_bounds"}, {"x", "starts", "ends", "steps"},
                     {"starts", "ends", "steps"},
                     "the bounds of a legacy slice with steps; if the file does not tell how "
                     "backward steps count, the model fails when it runs where that matters"));

}  // namespace
}  // namespace p2o
