#include "math/formula.h"
#include "math/precision.h"

namespace p2o {
namespace {

// ONNX cannot compute with complex tensors, so one travels as a list of its real and imaginary
// parts. Only abs and the ops below take such a list; any other refuses it.
class RealFourier final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    const Ints axes = Attr<Ints>("axes");
    Require(axes.size() == 1, "only a transform of one axis is converted");
    const int64_t length = x.FixedSize(axes[0], "the length of the transform");
    Require(length >= 1 && length <= 4096, "only transforms of 1 to 4096 points are converted");
    const int64_t bins = Attr<bool>("onesided") ? length / 2 + 1 : length;
    const double step = (Attr<bool>("forward") ? -2 : 2) * kPi / length, gain = Gain(length);
    Floats cosines, sines;
    for (int64_t i = 0; i < length; ++i) {
      cosines.push_back(gain * std::cos(step * i));
      sines.push_back(gain * std::sin(step * i));
    }
    const Value turns =
        Unsqueeze(Iota(g, length, DType::kInt32), {1}) * Iota(g, bins, DType::kInt32);
    const auto part = [&](const Floats& wave) {
      const Value basis =
          Gather(g.Constant(x.dtype(), {length}, wave), turns - turns / length * length);
      return MoveAxis(MatMul(MoveAxis(x, axes[0], -1), basis), -1, axes[0]);
    };
    OutputList("out", {part(cosines), part(sines)});
  }

 private:
  double Gain(int64_t length) {
    const auto normalization = Attr<std::string>("normalization");
    if (normalization == "ortho") return 1 / std::sqrt(length);
    return (normalization == "forward") == Attr<bool>("forward") ? 1.0 / length : 1;
  }
};
P2O_MAPPER(RealFourier, Signature({"fft_r2c"}, {"x"}, {"out"},
                                  "one axis of known length up to 4096; only abs, real, imag and "
                                  "as_real may read the result"));

P2O_FORMULA(ComplexParts, Mapper,
            Signature({"real", "imag", "as_real"}, {"x"}, {"out"}, "only of a result of fft_r2c")) {
  const Values parts = InputList("x");
  Require(parts.size() == 2, "complex tensors are converted only as results of fft_r2c");
  return op_name() == "as_real" ? Stack(parts, -1) : parts[op_name() == "imag"];
}

}  // namespace
}  // namespace p2o
