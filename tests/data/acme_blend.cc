// The custom op of the acme_blend models: (signal, base) -> (alpha * signal + base, signal - base).

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"

namespace {

using paddle::Tensor;
using Shape = std::vector<int64_t>;
namespace ops = paddle::experimental;

std::vector<Tensor> Blend(const Tensor& signal, const Tensor& base, float alpha) {
  return {ops::add(ops::scale(signal, alpha, 0, true), base), ops::subtract(signal, base)};
}

std::vector<Shape> Shapes(const Shape& signal, const Shape&, float) { return {signal, signal}; }
std::vector<paddle::DataType> Types(paddle::DataType type, paddle::DataType) {
  return {type, type};
}

}  // namespace

PD_BUILD_OP(acme_blend)
    .Inputs({"Signal", "Base"})
    .Outputs({"Mixed", "Difference"})
    .Attrs({"alpha: float"})
    .SetKernelFn(PD_KERNEL(Blend))
    .SetInferShapeFn(PD_INFER_SHAPE(Shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(Types));
