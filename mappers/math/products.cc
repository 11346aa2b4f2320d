// Products of vectors and matrices other than matmul.

#include "core/delegate.h"
#include "math/formula.h"

namespace p2o {
namespace {

P2O_FORMULA(MultiDot, Mapper, Signature({"multi_dot"}, {"x"}, {"out"}).InFloat32()) {
  Value product;
  for (const Value& x : InputList("x")) product = product ? Delegate(g, "matmul", {product, x}) : x;
  Require(static_cast<bool>(product), "there is nothing to multiply");
  return product;
}

P2O_FORMULA(Kronecker, Mapper, Signature({"kron"}, {"x", "y"}, {"out"})) {
  const Value x = Input("x"), y = Input("y");
  Dims outer, inner, merged;
  for (int64_t axis = -std::max(x.rank(), y.rank()); axis < 0; ++axis) {
    const Dim a = -axis > x.rank() ? 1 : x.dim(axis), b = -axis > y.rank() ? 1 : y.dim(axis);
    outer = Join({outer, {a, 1}}), inner = Join({inner, {1, b}});
    merged.push_back(a * b);
  }
  return Reshape(Reshape(x, outer) * Reshape(y, inner), merged);
}

// It runs on an axis of any size, and is the cross product if that size is 3.
Value CrossOn(const Value& x, const Value& y, int64_t axis) {
  const Dim size = x.dim(axis);
  const auto ahead = [&](int64_t count) {
    const Value places = Iota(x.graph(), size) + count;
    return places - places / Max(size, 1) * size;
  };
  const Value next = ahead(1), last = ahead(2);
  return Gather(x, next, axis) * Gather(y, last, axis) -
         Gather(x, last, axis) * Gather(y, next, axis);
}

P2O_FORMULA(CrossProduct, Mapper, Signature({"cross"}, {"x", "y"}, {"out"}).InFloat32()) {
  constexpr int64_t kFirstOfThree = 9;
  const Value x = Input("x"), y = Input("y");
  if (const auto axis = Attr<int64_t>("axis"); axis != kFirstOfThree) return CrossOn(x, y, axis);
  const Ints& sizes = x.shape();
  const auto found = std::find(sizes.begin(), sizes.end(), 3);
  Require(found != sizes.end(), "no axis is known to have size 3; give the axis");
  int64_t axis = found - sizes.begin();
  Value product = CrossOn(x, y, axis);
  while (axis-- > 0) {
    if (sizes[axis] != Value::kUnknownSize) continue;
    product = Where(Equal(x.dim(axis).Tensor(g), 3), CrossOn(x, y, axis), product);
  }
  return product;
}

P2O_FORMULA(Bilinear, Mapper,
            Signature({"bilinear"}, {"x", "y", "weight", "bias"}, {"out"}).InFloat32()) {
  const Value terms = MatMul(Input("x"), Input("weight")) * Input("y");
  const Value out = Transpose(Reduce("ReduceSum", terms, {2}), {1, 0});
  return OptionalInput("bias") ? out + Input("bias") : out;
}

}  // namespace
}  // namespace p2o
