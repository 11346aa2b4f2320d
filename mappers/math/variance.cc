// The reductions that only a GPU build of Paddle saves as ops of their own.

#include "core/delegate.h"
#include "math/formula.h"
#include "math/reduction.h"

namespace p2o {
namespace {

P2O_FORMULA(Variance, Mapper, Signature({"var", "std"}, {"x"}, {"out"}).InFloat32()) {
  Ignore("unbiased", "the kernels read only the correction");
  const Value x = Input("x");
  const Ints axes = ReducedAxes(x, Attr<Ints>("axis"));
  Dim count = 1;
  for (int64_t axis : axes) count = count * x.dim(axis);
  const Value centred = x - Reduce("ReduceMean", x, axes, true);
  const Value variance = Reduce("ReduceSum", centred * centred, axes, Attr<bool>("keepdim")) /
                         Relu(count.Scalar(g, x.dtype()) - Attr<double>("correction"));
  return op_name() == "std" ? Sqrt(variance) : variance;
}

P2O_FORMULA(NanSum, Mapper, Signature({"nansum"}, {"x"}, {"out"})) {
  const Value x = Input("x");
  return Delegate(g, "sum", {IsFloat(x.dtype()) ? Where(Equal(x, x), x, 0) : x},
                  {{"axis", Attr<Ints>("axis")},
                   {"keepdim", Attr<bool>("keepdim")},
                   {"dtype", Attr<std::string>("dtype")}});
}

}  // namespace
}  // namespace p2o
