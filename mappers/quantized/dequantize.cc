// The ops that turn quantized values into floats.

#include "math/formula.h"
#include "math/precision.h"
#include "quantized/quantized_values.h"

namespace p2o {
namespace {

// Computed in float32 for float16 scales.
Value InDtypeOfScales(const Value& quantized, const Value& scales, double highest, int64_t axis) {
  const Value against = ScalesAgainst(Widened(scales), quantized, axis);
  return Cast(Dequantized(quantized, against, highest, axis), scales.dtype());
}

P2O_FORMULA(DequantizeLinear, Mapper,
            Signature({"dequantize_linear"}, {"x", "scale", "zero_point", "in_accum", "in_state"},
                      {"out"})) {
  for (const char* name : {"bit_length", "qmin", "round_type", "is_test"}) {
    Ignore(name, "Paddle's kernel does not read it, nor the zero point");
  }
  const int64_t axis = Attr<int64_t>("quant_axis");
  const auto highest = static_cast<double>(Attr<int64_t>("qmax"));
  if (Attr<bool>("only_observer")) return Input("x");
  return InDtypeOfScales(Input("x"), Input("scale"), highest, axis);
}

P2O_FORMULA(DequantizeByRange, Mapper,
            Signature({"fake_dequantize_max_abs", "dequantize_abs_max"}, {"x", "scale"}, {"out"})) {
  return InDtypeOfScales(Input("x"), Input("scale"), Attr<double>("max_range"), kWholeTensor);
}

// With two scales, `x` is a product of quantized values: the weight's scales come first, then the
// input's.
P2O_FORMULA(DequantizeChannels, Mapper,
            Signature({"fake_channel_wise_dequantize_max_abs"}, {"x", "scales"}, {"out"})) {
  const Value x = Input("x");
  const Values scales = InputList("scales");
  const Ints bits = Attr<Ints>("quant_bits");
  const int64_t axis = Attr<int64_t>("quant_axis"), columns = Attr<int64_t>("x_num_col_dims");
  Require((scales.size() == 1 || scales.size() == 2) && bits.size() >= scales.size(),
          "it must have one or two scales, and a bit length for each");
  if (scales.size() == 1) return InDtypeOfScales(x, scales[0], HighestValue(bits[0]), axis);
  const Value both = Widened(scales[0]) * ScalesAgainst(Widened(scales[1]), x, kWholeTensor);
  const double highest = HighestValue(bits[0]) * HighestValue(bits[1]);
  return Cast(InDtypeOfScales(x, both, highest, std::max<int64_t>(columns, 1)), x.dtype());
}

// A byte holds a sign and an index into the table.
P2O_FORMULA(DequantizeLog, Mapper, Signature({"dequantize_log"}, {"x", "dict"}, {"out"})) {
  const Value magnitudes = Slice(Input("dict"), 0, 0, 128);
  return Gather(Concat({-magnitudes, magnitudes}, 0), Cast(Input("x"), DType::kInt32) + 128);
}

}  // namespace
}  // namespace p2o
