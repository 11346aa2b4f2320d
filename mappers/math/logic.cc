#include "math/formula.h"

namespace p2o {
namespace {

class Logic : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  Value OnFlags(const char* type) const {
    return g.Op(type, {Cast(x_, DType::kBool), Cast(Input("y"), DType::kBool)});
  }

  const Value x_ = Input("x");
};

#define P2O_LOGICAL(Class, op) P2O_FORMULA(Class, Logic, Signature({op}, {"x", "y"}, {"out"}))

P2O_LOGICAL(LogicalAnd, "logical_and") { return OnFlags("And"); }
P2O_LOGICAL(LogicalOr, "logical_or") { return OnFlags("Or"); }
P2O_LOGICAL(LogicalXor, "logical_xor") { return OnFlags("Xor"); }
P2O_LOGICAL(LogicalNot, "logical_not") { return Not(Cast(x_, DType::kBool)); }

P2O_FORMULA(BitwiseNot, Logic, Signature({"bitwise_not"}, {"x"}, {"out"})) {
  if (x_.dtype() == DType::kBool) return Not(x_);
  if (x_.dtype() == DType::kInt64) return -1 - x_;
  const double all_ones = x_.dtype() == DType::kUInt8 ? 255 : -1;
  return Cast(all_ones - Cast(x_, DType::kInt32), x_.dtype());
}

}  // namespace
}  // namespace p2o
