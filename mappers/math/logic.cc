#include "math/formula.h"

namespace p2o {
namespace {

P2O_FORMULA(Logic, Mapper,
            Signature({"logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and",
                       "bitwise_or", "bitwise_xor", "bitwise_not"},
                      {"x", "y"}, {"out"}, "bitwise and, or and xor of integers need opset 18")) {
  const size_t cut = op_name().find('_');
  std::string type = op_name().substr(cut + 1);
  type[0] += 'A' - 'a';
  const Value x = Input("x");
  if (op_name().substr(0, cut) == "bitwise" && x.dtype() != DType::kBool) {
    if (type != "Not") return g.Op("Bitwise" + type, {x, Input("y")});
    if (x.dtype() == DType::kInt64) return -1 - x;
    const double all_ones = x.dtype() == DType::kUInt8 ? 255 : -1;
    return Cast(all_ones - Cast(x, DType::kInt32), x.dtype());
  }
  const Value flags = Cast(x, DType::kBool);
  return type == "Not" ? Not(flags) : g.Op(type, {flags, Cast(Input("y"), DType::kBool)});
}

}  // namespace
}  // namespace p2o
