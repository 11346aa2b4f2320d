// Activations that are fused with a gate, a bias, a product or a sum.

#include "core/delegate.h"
#include "math/formula.h"
#include "nn/fused.h"

namespace p2o {
namespace {

Value Silu(const Value& x) { return Delegate(x.graph(), "silu", {x}); }

Value Gelu(const Value& x, bool by_tanh) {
  return Delegate(x.graph(), "gelu", {x}, {{"approximate", by_tanh}});
}

P2O_FORMULA(SwiGlu, Mapper, Signature({"swiglu"}, {"x", "y"}, {"out"})) {
  const Value x = Input("x"), y = OptionalInput("y");
  const Values halves = y ? Values{x, y} : SplitEvenly(x, -1, 2);
  return Silu(halves[0]) * halves[1];
}

P2O_FORMULA(BiasAndActivation, Fused,
            Signature({"fused_bias_act"}, {"x", "bias", "dequant_scales", "shift", "smooth"},
                      {"out"}, ByFormula("no quantisation; gelu and geglu need opset 9"))
                .InFloat32()) {
  RequireNoQuantisation();
  Ignore("compute_dtype", "is the result's dtype for a quantised input");
  Require(IsFloat(Input("x").dtype()) && !OptionalInput("dequant_scales") &&
              !OptionalInput("shift") && !OptionalInput("smooth"),
          "it has operands for quantisation");
  const Value x = OptionalInput("bias") ? Input("x") + Input("bias") : Input("x");
  const auto method = Attr<std::string>("act_method");
  if (method == "gelu") return Gelu(x, false);
  if (method == "relu") return Relu(x);
  Require(method == "swiglu" || method == "geglu", "its activation is not known");
  const Values halves = SplitEvenly(x, -1, 2);
  return (method == "swiglu" ? Silu(halves[0]) : Gelu(halves[0], false)) * halves[1];
}

P2O_FORMULA(LinearAndActivation, Mapper,
            Signature({"fused_gemm_epilogue"}, {"x", "y", "bias"}, {"out"}, ByFormula())) {
  const Value out =
      Delegate(g, "matmul", {Input("x"), Input("y")},
               {{"transpose_x", Attr<bool>("trans_x")}, {"transpose_y", Attr<bool>("trans_y")}}) +
      Input("bias");
  const auto name = Attr<std::string>("activation");
  Require(name == "none" || name == "relu" || name == "gelu", "its activation is not known");
  return name == "none"   ? out
         : name == "relu" ? Relu(out)
                          : Gelu(out, true);  // As cuBLASLt has it.
}

}  // namespace
}  // namespace p2o
