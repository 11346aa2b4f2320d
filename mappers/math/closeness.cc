// Comparing within a tolerance, and comparing whole tensors.

#include "math/formula.h"
#include "math/precision.h"

namespace p2o {
namespace {

Value AllOf(const Value& flags) {
  return Less(Reduce("ReduceSum", Cast(Not(Reshape(flags, {-1})), DType::kInt32), {0}), 1);
}

P2O_FORMULA(Close, Mapper,
            Signature({"isclose", "allclose"}, {"x", "y", "rtol", "atol"}, {"out"}).InFloat32()) {
  const DType dtype = IsFloat(Input("x").dtype()) ? Input("x").dtype() : DType::kFloat64;
  const Value x = Cast(Input("x"), dtype), y = Cast(Input("y"), dtype);
  const auto number = [&](const char* name) { return Cast(Reshape(Input(name), {}), dtype); };
  const Value allowed = Abs(y) * number("rtol") + number("atol") + 1e-15;
  Value close = Or(Equal(x, y), LessOrEqual(Abs(x - y), allowed));
  if (Attr<bool>("equal_nan")) close = Or(close, Not(Or(Equal(x, x), Equal(y, y))));
  return op_name() == "isclose" ? close : AllOf(close);
}

P2O_FORMULA(EqualAll, Mapper, Signature({"equal_all"}, {"x", "y"}, {"out"}).InFloat32()) {
  const Value x = AsNumber(Input("x")), y = AsNumber(Input("y"));
  if (x.rank() != y.rank()) return g.Scalar(DType::kBool, 0);
  if (x.rank() == 0) return Equal(x, y);
  const Value same_shape = AllOf(Equal(ToTensor(g, x.dims()), ToTensor(g, y.dims())));
  // The shapes may differ, so only as many elements are compared as both have.
  const Dim count = Min(Product(x.dims()), Product(y.dims()));
  const auto first = [&](const Value& all) { return Slice(Reshape(all, {-1}), 0, 0, count); };
  return And(same_shape, AllOf(Equal(first(x), first(y))));
}

}  // namespace
}  // namespace p2o
