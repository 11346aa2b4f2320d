// The ops that turn floats into quantized values, and those that also turn them back.

#include "quantized/quantized_values.h"

namespace p2o {
namespace {

constexpr char kAsQuantizeLinear[] =
    "as QuantizeLinear, an activation's halves go to even, and a NaN is lost";

class Quantizer : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  void RequireInference() {
    Require(Attr<bool>("is_test"),
            "it was saved for training, and takes its scale from each batch; call eval() first");
  }

  void Emit(const Value& scales, int64_t axis, double highest) {
    const Value against = ScalesAgainst(scales, x_, axis);
    const Value quantized = Quantized(x_, against, {highest, round_type_ == 0});
    const bool goes_back = op_name().find("_dequantize_") != std::string::npos;
    Output("out", goes_back ? Dequantized(quantized, against, highest, axis) : quantized);
  }

  const Value x_ = Input("x");
  const int64_t round_type_ = Attr<int64_t>("round_type"), bits_ = Attr<int64_t>("bit_length");
};

// Paddle's kernel reads neither the zero point nor qmin.
class QuantizeLinear final : public Quantizer {
 public:
  using Quantizer::Quantizer;

  void Opset7() override {
    Ignore("qmin", "follows from qmax");
    const int64_t axis = Attr<int64_t>("quant_axis"), highest = Attr<int64_t>("qmax");
    if (Attr<bool>("only_observer")) {
      Ignore("is_test", "an observer changes nothing");
      return Output("out", x_);
    }
    RequireInference();
    Require(highest != 448 && highest != 57344, "it quantises to float8");
    Emit(Input("scale"), axis, static_cast<double>(highest));
  }
};
P2O_MAPPER(QuantizeLinear,
           Signature({"quantize_linear"}, {"x", "scale", "zero_point", "in_accum", "in_state"},
                     {"out"}, std::string("not float8; ") + kAsQuantizeLinear)
               .InFloat32());

class QuantizeBySavedScale final : public Quantizer {
 public:
  using Quantizer::Quantizer;

  void Opset7() override {
    for (const char* name : {"moving_rate", "window_size"}) Ignore(name, "only steers training");
    RequireInference();
    Emit(Input("in_scale"), kWholeTensor, HighestValue(bits_));
  }
};
P2O_MAPPER(QuantizeBySavedScale,
           Signature({"fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max",
                      "fake_quantize_dequantize_moving_average_abs_max"},
                     {"x", "in_scale", "in_accum", "in_state"}, {"out"}, kAsQuantizeLinear)
               .InFloat32());

class QuantizeByLargest final : public Quantizer {
 public:
  using Quantizer::Quantizer;

  void Opset7() override {
    const int64_t axis = Attr<int64_t>("quant_axis", kWholeTensor);
    Ignore("is_test", "would have Paddle read scales that were not saved");
    Ints others;
    for (int64_t other = 0; other < x_.rank(); ++other) {
      if (other != axis) others.push_back(other);
    }
    const Value largest = Reshape(Reduce("ReduceMax", Abs(x_), others), {-1});
    Emit(largest, axis, HighestValue(bits_));
    Output("out_scale", largest);
  }
};
P2O_MAPPER(QuantizeByLargest,
           Signature({"fake_quantize_abs_max", "fake_quantize_dequantize_abs_max",
                      "fake_channel_wise_quantize_abs_max",
                      "fake_channel_wise_quantize_dequantize_abs_max"},
                     {"x"}, {"out", "out_scale"}, "an activation stays in floats")
               .InFloat32());

}  // namespace
}  // namespace p2o
