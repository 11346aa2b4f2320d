// Ops on the bits of integers. Where ONNX has none, they are arithmetic that cannot overflow.

#include "math/formula.h"
#include "math/precision.h"

namespace p2o {
namespace {

class Bits : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  int64_t Width() const {
    Require(!IsFloat(dtype_), "its operands are not integers");
    if (dtype_ == DType::kInt64 || dtype_ == DType::kInt32)
      return dtype_ == DType::kInt64 ? 64 : 32;
    return dtype_ == DType::kInt16 ? 16 : 8;
  }

  // What each bit is worth. The sign bit's worth is negative.
  Ints Worths() const {
    Ints worths = {1};
    while (static_cast<int64_t>(worths.size()) < Width() - 1) worths.push_back(worths.back() * 2);
    worths.push_back(worths.back() * (dtype_ == DType::kUInt8 ? 2 : -2));
    return worths;
  }

  Value Numbers(const Ints& numbers) const {
    return g.Constant(x_.dtype(), {static_cast<int64_t>(numbers.size())}, numbers);
  }

  Value SignBit(const Value& x) const { return Cast(Less(x, 0), x.dtype()); }

  const DType dtype_ = Input("x").dtype();
  const Value x_ = AsNumber(Input("x")), y_ = AsNumber(Input("y"));
};

class Bitwise final : public Bits {
 public:
  using Bits::Bits;

  void Opset18() override {
    if (dtype_ == DType::kBool) return OnFlags();
    Output("out", g.Op(Pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), {Input("x"), Input("y")}));
  }

  void Opset7() override {
    if (dtype_ == DType::kBool) return OnFlags();
    const Value both = Common();
    Output("out", Cast(Pick(both, (x_ - both) + y_, (x_ - both) + (y_ - both)), dtype_));
  }

 private:
  template <typename T>
  T Pick(T for_and, T for_or, T for_xor) const {
    return op_name() == "bitwise_and" ? for_and : op_name() == "bitwise_or" ? for_or : for_xor;
  }

  void OnFlags() { Output("out", g.Op(Pick("And", "Or", "Xor"), {Input("x"), Input("y")})); }

  // x & y. A negative number's bits are flipped first, so that small numbers stay small.
  Value Common() const {
    const Value x_sign = SignBit(x_), y_sign = SignBit(y_);
    const Value x_turn = 1 - x_sign * 2, y_turn = 1 - y_sign * 2;
    const Value x = x_ * x_turn - x_sign, y = y_ * y_turn - y_sign;
    const Value both = CommonOfPositives(x, y) * x_turn * y_turn;
    return both + x * x_turn * y_sign + y * y_turn * x_sign - x_sign * y_sign;
  }

  // With the bits along a new last axis.
  Value CommonOfPositives(const Value& x, const Value& y) const {
    Ints worths = Worths();
    if (worths.size() > 32 && g.HasQuirk("narrow_numbers")) worths.resize(32);
    Ints divisors = worths;
    if (dtype_ != DType::kUInt8) worths.back() = 0, divisors.back() = 1;  // The sign's place.
    const auto bits = [&](const Value& number) {
      const Value shifted = Unsqueeze(number, {-1}) / Numbers(divisors);
      return shifted - shifted / 2 * 2;
    };
    Value terms = bits(x) * bits(y) * Numbers(worths);
    while (!terms.dim(-1).Is(1)) {  // ReduceSum may round int64.
      const Values halves = SplitEvenly(terms, -1, 2);
      terms = halves[0] + halves[1];
    }
    return Squeeze(terms, {-1});
  }
};
P2O_MAPPER(Bitwise, Signature({"bitwise_and", "bitwise_or", "bitwise_xor"}, {"x", "y"}, {"out"},
                              "below opset 18, integers take memory for each of their bits"));

// ONNX's BitShift takes only unsigned integers. A count that is out of range shifts all bits out.
P2O_FORMULA(Shift, Bits,
            Signature({"bitwise_left_shift", "bitwise_right_shift"}, {"x", "y"}, {"out"})) {
  const bool keeps_sign = Attr<bool>("is_arithmetic");
  const int64_t width = Width();
  const Value count = Where(And(Greater(y_, -1), Less(y_, width)), y_, width);
  Ints worths = Worths();
  worths.push_back(0);
  if (op_name() == "bitwise_left_shift") return Cast(x_ * Gather(Numbers(worths), count), dtype_);
  // Flipping the bits of a negative number makes division round as a shift does.
  const Value sign = SignBit(x_);
  const auto flipped = [&](const Value& x) { return x * (1 - sign * 2) - sign; };
  const Value in_range = Cast(Less(count, width), x_.dtype());
  const Value divisor = Gather(Numbers(worths), count * in_range);
  const Value shifted = flipped(flipped(x_) / divisor * in_range);
  if (keeps_sign) return Cast(shifted, dtype_);
  return Cast(shifted + sign * Gather(Numbers(worths), static_cast<double>(width) - count), dtype_);
}

}  // namespace
}  // namespace p2o
