// The ops that join tensors.

#include "core/mapper.h"

namespace p2o {
namespace {

class ConcatOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Values all = InputList("x");
    Require(!all.empty(), "there is nothing to concatenate");
    const int64_t axis = Dim(Input("axis")).number();
    Values parts;
    std::copy_if(all.begin(), all.end(), std::back_inserter(parts),
                 [&](const Value& part) { return part.shape()[part.Axis(axis)] != 0; });
    Output("out", parts.empty() ? all[0] : Concat(parts, axis));
  }
};
P2O_MAPPER(ConcatOp, Signature({"concat"}, {"x", "axis"}, {"out"}, "a constant axis"));

class StackOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Values parts = InputList("x");
    const auto differs = [&](const Value& part) {
      return part.rank() != parts[0].rank() || part.dtype() != parts[0].dtype();
    };
    // A legacy model's list of sizes arrives as a stack of 0-D and 1-D, int32 and int64 tensors.
    if (std::any_of(parts.begin(), parts.end(), differs)) {
      for (Value& part : parts) {
        Require(!IsFloat(part.dtype()), "its operands differ in rank or dtype");
        part = Dim(part).Scalar(g);
      }
    }
    Output("out", Stack(parts, Attr<int64_t>("axis")));
  }
};
P2O_MAPPER(StackOp, Signature({"stack"}, {"x"}, {"out"}));

// Joins or adds the same columns of several matrices.
class PartialJoin final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Values parts;
    for (const Value& x : InputList("x")) {
      const Dim begin = start_ < 0 ? x.dim(1) + start_ : start_;
      parts.push_back(Slice(x, 1, begin, length_ < 0 ? INT64_MAX : begin + length_));
    }
    if (op_name() == "partial_concat") return Output("out", Concat(parts, 1));
    Value sum = parts.at(0);
    for (size_t i = 1; i < parts.size(); ++i) sum = sum + parts[i];
    Output("out", sum);
  }

 private:
  const int64_t start_ = Attr<int64_t>("start_index"), length_ = Attr<int64_t>("length");
};
P2O_MAPPER(PartialJoin, Signature({"partial_concat", "partial_sum"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
