// Functions and products of complex tensors, in terms of their parts. No formula squares a part
// before it has been scaled, so a result overflows or vanishes only if its true value does.

#include <bitset>

#include "core/delegate.h"
#include "core/mapper.h"

namespace p2o {
namespace {

struct Complex {
  Value real, imaginary;
};

Complex operator*(const Complex& x, const Complex& y) {
  return {x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real};
}

Value IsZero(const Complex& x) { return And(Equal(x.real, 0), Equal(x.imaginary, 0)); }

// |x| is largest * sqrt(norm), with a norm from 1 to 2.
struct Size {
  explicit Size(const Complex& x) {
    const Value a = Abs(x.real), b = Abs(x.imaginary), swaps = Less(a, b);
    largest = Where(swaps, b, a);
    // Equal parts may be 0 or infinite.
    const Value ratio = Where(Not(Equal(a, b)), Where(swaps, a, b) / largest, 1);
    norm = ratio * ratio + 1;
  }

  Value largest, norm;
};

Complex Quotient(const Complex& x, const Complex& y) {
  const Size size(y);
  const auto scaled = [&](const Value& part) { return part / size.largest / size.norm; };
  const Complex product = x * Complex{scaled(y.real), -scaled(y.imaginary)};
  return {product.real / size.largest, product.imaginary / size.largest};
}

Complex Exponential(const Complex& x) {
  Graph& g = x.real.graph();
  const Value root = Exp(x.real * 0.5);  // A part may be finite where the size is not.
  const Value imaginary = root * g.Op("Sin", {x.imaginary}) * root;
  return {root * g.Op("Cos", {x.imaginary}) * root,
          Where(Equal(x.imaginary, 0), x.imaginary, imaginary)};
}

Complex Logarithm(const Complex& x) {
  const Size size(x);
  return {Log(size.largest) + Log(size.norm) * 0.5,
          Delegate(x.real.graph(), "atan2", {x.imaginary, x.real})};
}

Complex Power(const Complex& x, const Complex& exponent) {
  const Complex power = Exponential(Logarithm(x) * exponent);
  // Zero has no logarithm. Its powers are 0, but for the zeroth.
  const Value has_logarithm = Not(IsZero(x));
  return {Where(has_logarithm, power.real, Cast(IsZero(exponent), x.real.dtype())),
          Where(has_logarithm, power.imaginary, 0)};
}

// The root's larger part is sqrt((|real| + |x|) / 2), and the product of both is imaginary / 2.
Complex SquareRoot(const Complex& x) {
  const Size size(x);
  const Value is_nonzero = Not(IsZero(x));
  const Value share = Where(is_nonzero, Abs(x.real) / size.largest, 1);
  const Value larger = Sqrt(size.largest) * Sqrt((share + Sqrt(size.norm)) * 0.5);
  const Value smaller = Where(is_nonzero, Abs(x.imaginary) / (larger * 2), 0);
  const Value is_left = Less(x.real, 0), height = Where(is_left, larger, smaller);
  const Value is_below = Or(Less(x.imaginary, 0), Less(1 / x.imaginary, 0));  // -0 counts.
  return {Where(is_left, smaller, larger), Where(is_below, -height, height)};
}

// Its attribute `op` names the Paddle op, and its operands list the parts of that op's operands.
class ComplexArithmetic final : public Mapper {
 public:
  explicit ComplexArithmetic(const MapperContext& context)
      : Mapper(context), attributes_(context.op.attributes) {
    attributes_.erase("op");
  }

  void Opset7() override {
    if (IsOneOf({"bmm", "dot", "einsum", "kron", "matmul", "multi_dot", "multiply", "mv"})) {
      return OutputParts(Product());
    }
    if (op_ == "abs") {
      const Size size(At(0));
      return Output("out", size.largest * Sqrt(size.norm));
    }
    if (IsOneOf({"isfinite", "isinf", "isnan"})) {
      const Value a = Delegate(g, op_, {At(0).real}), b = Delegate(g, op_, {At(0).imaginary});
      return Output("out", op_ == "isfinite" ? And(a, b) : Or(a, b));
    }
    if (IsOneOf({"equal", "not_equal"})) {
      const Value a = Delegate(g, op_, real_), b = Delegate(g, op_, imaginary_);
      return Output("out", op_ == "equal" ? And(a, b) : Or(a, b));
    }
    OutputParts(Function());
  }

 private:
  Complex Function() {
    if (op_ == "divide") return Quotient(At(0), At(1));
    if (op_ == "elementwise_pow") return Power(At(0), At(1));
    if (op_ == "exp") return Exponential(At(0));
    if (op_ == "log") return Logarithm(At(0));
    if (op_ == "pow") return Power(At(0), Number(Attr<double>("y")));
    if (op_ == "reciprocal") return Quotient(Number(1), At(0));
    if (op_ == "sqrt") return SquareRoot(At(0));
    Require(op_ == "square", "it is not converted for complex tensors");
    return At(0) * At(0);
  }

  // Each choice of parts is a term, which has a factor i for each imaginary one.
  Complex Product() {
    constexpr size_t kMostFactors = 4;
    Require(real_.size() <= kMostFactors, "it multiplies more than 4 complex tensors");
    for (const auto& attribute : attributes_) Ignore(attribute.first, "the real op reads it");
    Value sums[2];
    for (size_t number = 0; number < size_t{1} << real_.size(); ++number) {
      const std::bitset<kMostFactors> is_imaginary(number);
      Values factors;
      for (size_t i = 0; i < real_.size(); ++i) {
        factors.push_back(is_imaginary[i] ? At(i).imaginary : At(i).real);
      }
      const Value term = RealProduct(factors);
      Value& sum = sums[is_imaginary.count() % 2];
      sum = !sum ? term : is_imaginary.count() / 2 == 1 ? sum - term : sum + term;
    }
    return {sums[0], sums[1]};
  }

  Value RealProduct(const Values& factors) const {
    if (!IsOneOf({"einsum", "multi_dot"})) return Delegate(g, op_, factors, attributes_);
    return Lower(g, {op_, {Slot{factors, true}}, attributes_, {true}}).results.at(0).values.at(0);
  }

  bool IsOneOf(const Names& ops) const { return std::count(ops.begin(), ops.end(), op_) > 0; }

  Complex At(size_t position) const {
    Require(position < std::min(real_.size(), imaginary_.size()), "an operand is absent");
    return {real_[position], imaginary_[position]};
  }

  Complex Number(double real) const {
    return {g.Scalar(At(0).real.dtype(), real), g.Scalar(At(0).real.dtype(), 0)};
  }

  void OutputParts(const Complex& x) { OutputList("out", {x.real, x.imaginary}); }

  std::map<std::string, PaddleOp::Attribute> attributes_;
  const std::string op_ = Attr<std::string>("op");
  const Values real_ = InputList("real"), imaginary_ = InputList("imaginary");
};
P2O_MAPPER(ComplexArithmetic,
           Signature({"complex_arithmetic"}, {"real", "imaginary"}, {"out"},
                     "abs, comparisons, division, exp, log, powers, sqrt and products of complex "
                     "tensors; an infinity or a NaN may give another result than in Paddle"));

}  // namespace
}  // namespace p2o
