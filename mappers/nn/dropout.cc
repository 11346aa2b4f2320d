#include "math/formula.h"

namespace p2o {
namespace {

P2O_FORMULA(Dropout, Mapper,
            Signature({"dropout"}, {"x", "seed", "p"}, {"out", "mask"}, "only in eval mode")) {
  for (const char* name : {"seed", "fix_seed"}) Ignore(name, "nothing is drawn");
  const Value x = Input("x"), given = OptionalInput("p");
  const Value p = given ? Reshape(given, {}) : g.Scalar(DType::kFloat32, Attr<double>("p"));
  const bool is_test = Attr<bool>("is_test"),
             upscales = Attr<std::string>("mode") == "upscale_in_train";
  if (p.KnownFloats() == Floats{0}) return x;
  Require(is_test, "it was saved in training mode and drops at random; call eval() before saving");
  return upscales ? x : x * Cast(1 - Cast(p, DType::kFloat32), x.dtype());
}

}  // namespace
}  // namespace p2o
