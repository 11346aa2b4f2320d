// Fourier transforms, as products with a matrix. A complex tensor is the list of its two parts.

#include "math/formula.h"

namespace p2o {
namespace {

constexpr int64_t kLongestMatrix = 4096;
constexpr char kLimits[] =
    "a length above 4096 must be a product of smaller ones; an unknown length takes memory in "
    "proportion to its square";

// A complex tensor. One that is known to be real has no imaginary part.
struct Pair {
  template <typename Function>
  Pair Map(Function function) const {
    return {function(real), imaginary ? function(imaginary) : Value()};
  }

  Value real, imaginary;
};

template <typename Multiply>
Pair Times(const Pair& a, const Pair& b, Multiply times) {
  if (!a.imaginary) return {times(a.real, b.real), times(a.real, b.imaginary)};
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

// gain * exp(sign * 2 pi i * row * column / period)
Pair Waves(const Value& like, const Dim& rows, const Dim& columns, const Dim& period, int sign,
           double gain = 1) {
  Graph& g = like.graph();
  const DType whole = period.known() ? DType::kInt32 : DType::kInt64;
  const Value products = Unsqueeze(Iota(g, rows, whole), {1}) * Iota(g, columns, whole);
  const Value turns = products - products / period * period;
  if (!period.known()) {
    const Value angles = Cast(turns, like.dtype()) / period * (sign * 2 * kPi);
    return {g.Op("Cos", {angles}) * gain, g.Op("Sin", {angles}) * gain};
  }
  const int64_t count = period.number();
  Floats cosines, sines;
  for (int64_t i = 0; i < count; ++i) {
    // Exact zeros keep the sign of a real bin's phase from being left to rounding.
    cosines.push_back(4 * i % count == 0 && 2 * i % count ? 0
                                                          : gain * std::cos(2 * kPi * i / count));
    sines.push_back(2 * i % count == 0 ? 0 : sign * gain * std::sin(2 * kPi * i / count));
  }
  return {Gather(g.Constant(like.dtype(), {count}, cosines), turns),
          Gather(g.Constant(like.dtype(), {count}, sines), turns)};
}

// The first `bins` frequencies of the last axis, which is taken to be filled to `length` with
// zeros.
Pair Transform(const Pair& x, const Dim& length, const Dim& bins, int sign, double gain) {
  if (!length.known() || length.number() <= kLongestMatrix) {
    Require(!length.known() || length.number() >= 1, "the transformed axis is empty");
    return Times(x, Waves(x.real, x.real.dim(-1), bins, length, sign, gain), MatMul);
  }
  // One step of Cooley and Tukey's method: the columns of a matrix, then its rows.
  const int64_t count = length.number();
  Require(count <= kLongestMatrix * kLongestMatrix, "the transform is too long");
  auto rows = static_cast<int64_t>(std::sqrt(count));
  while (count % rows != 0) --rows;
  Require(rows > 1, "its length has a prime factor above 4096");
  const int64_t columns = count / rows;
  const Dims leading = Part(x.real.dims(), 0, -1), none(leading.size(), 0);
  const auto transposed = [](const Value& part) { return Transpose(part, {0, 2, 1}); };
  Pair y = x.Map([&](const Value& part) {
    const Value filled = Pad(part, Join({none, {0}}), Join({none, {count - part.dim(-1)}}));
    return transposed(Reshape(filled, {-1, rows, columns}));
  });
  y = Times(Transform(y, rows, rows, sign, gain), Waves(x.real, columns, rows, count, sign),
            [](const Value& a, const Value& b) { return a * b; });
  return Transform(y.Map(transposed), columns, columns, sign, 1).Map([&](const Value& part) {
    return Slice(Reshape(transposed(part), Join({leading, {count}})), -1, 0, bins);
  });
}

// `power` is that of the length by which the result is divided: 0, 0.5 or 1.
Pair TransformAxis(const Pair& x, int64_t axis, const Dim& length, const Dim& bins, int sign,
                   double power) {
  const Pair last = x.Map([&](const Value& part) { return MoveAxis(part, axis, -1); });
  const double gain = length.known() ? std::pow(length.number(), -power) : 1;
  return Transform(last, length, bins, sign, gain).Map([&](Value part) {
    if (!length.known() && power > 0) {
      const Value size = length.Scalar(part.graph(), part.dtype());
      part = part / (power == 1 ? size : Sqrt(size));
    }
    return MoveAxis(part, -1, axis);
  });
}

class Fourier final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Values parts = InputList("x");
    Require(parts.size() == (op_name() == "fft_r2c" ? 1u : 2u), "its operand has another dtype");
    Require(!axes_.empty(), "it has no axes");
    const Pair x = {parts[0], parts.size() == 2 ? parts[1] : Value()};
    if (op_name() == "fft_c2r") return Output("out", ToReal(OverLeadingAxes(x)));
    const Dim length = x.real.dim(axes_.back());
    const Dim bins = Attr<bool>("onesided", false) ? length / 2 + 1 : length;
    const Pair y = OverLeadingAxes(TransformAxis(x, axes_.back(), length, bins, sign_, power_));
    OutputList("out", {y.real, y.imaginary});
  }

 private:
  Pair OverLeadingAxes(Pair x) const {
    for (size_t i = 0; i + 1 < axes_.size(); ++i) {
      const Dim length = x.real.dim(axes_[i]);
      x = TransformAxis(x, axes_[i], length, length, sign_, power_);
    }
    return x;
  }

  // Each bin stands for its mirror image too, but for the first and the one at half the length.
  Value ToReal(const Pair& x) {
    const int64_t axis = x.real.Axis(axes_.back()), asked = Attr<int64_t>("last_dim_size");
    const Dim bins = x.real.dim(axis), length = asked > 0 ? asked : (bins - 1) * 2;
    const Value twice = Iota(g, bins) * 2;
    const auto number = [&](const Value& flags) { return Cast(flags, x.real.dtype()); };
    const Value counts =
        number(Less(twice, length + 1)) + number(And(Greater(twice, 0), Less(twice, length)));
    const Value weights = Reshape(counts, Join({{-1}, Dims(x.real.rank() - 1 - axis, 1)}));
    const Pair weighted = x.Map([&](const Value& part) { return part * weights; });
    return TransformAxis(weighted, axis, length, length, sign_, power_).real;
  }

  double ReadPower() {
    const auto name = Attr<std::string>("normalization");
    if (name == "ortho") return 0.5;
    Require(name == "forward" || name == "backward", "its normalization is not known");
    return (name == "forward") == (sign_ < 0);
  }

  const Ints axes_ = Attr<Ints>("axes");
  const int sign_ = Attr<bool>("forward") ? -1 : 1;
  const double power_ = ReadPower();
};
P2O_MAPPER(Fourier,
           Signature({"fft_r2c", "fft_c2c", "fft_c2r"}, {"x"}, {"out"}, kLimits).InFloat32());

}  // namespace
}  // namespace p2o
