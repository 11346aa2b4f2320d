// The ops that make a complex tensor or take one apart. A mapper sees such a tensor as the list of
// its real and imaginary parts. lower/complex.py converts layout ops on them.

#include "core/delegate.h"
#include "math/formula.h"

namespace p2o {
namespace {

constexpr char kLimits[] =
    "a complex tensor is carried as two real ones, and cannot be an input or output of the model";

class MakeComplex final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    if (op_name() == "complex") return OutputList("out", BroadcastTogether({x_, Input("y")}));
    const Values parts = Split(x_, -1, {1, 1});
    OutputList("out", {Squeeze(parts[0], {-1}), Squeeze(parts[1], {-1})});
  }

 private:
  const Value x_ = Input("x");
};
P2O_MAPPER(MakeComplex, Signature({"complex", "as_complex"}, {"x", "y"}, {"out"}, kLimits));

class OfParts : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  const Values parts_ = InputList("x");
  const bool is_complex_ = parts_.size() == 2;
  const Value real_ = is_complex_ ? parts_[0] : Input("x");
};

P2O_FORMULA(Parts, OfParts, Signature({"real", "imag", "as_real"}, {"x"}, {"out"})) {
  Require(is_complex_, "its operand is not complex");
  return op_name() == "as_real" ? Stack(parts_, -1) : parts_[op_name() == "imag"];
}

P2O_FORMULA(Absolute, Mapper, Signature({"abs"}, {"x"}, {"out"})) { return Abs(Input("x")); }

P2O_FORMULA(Angle, OfParts, Signature({"angle"}, {"x"}, {"out"}, "not complex128")) {
  if (is_complex_) return Delegate(g, "atan2", {parts_[1], real_});
  Require(IsFloat(real_.dtype()), "its operand is an integer");
  return Where(Equal(real_, real_), Cast(Less(real_, 0), real_.dtype()) * kPi, real_);
}

class Conjugate final : public OfParts {
 public:
  using OfParts::OfParts;

  void Opset7() override {
    is_complex_ ? OutputList("out", {real_, -parts_[1]}) : Output("out", real_);
  }
};
P2O_MAPPER(Conjugate, Signature({"conj"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
