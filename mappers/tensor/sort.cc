// The ops that rank the elements of an axis.

#include "core/mapper.h"
#include "math/precision.h"
#include "tensor/sorting.h"

namespace p2o {
namespace {

constexpr char kLimits[] =
    "no NaN; equal elements keep their order, which Paddle promises only of a stable argsort; "
    "below opset 11 only float32, and below 10 a count that is known";

class TopK final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Values found =
        FirstInOrder(Input("x"), Dim(Input("k")), Attr<int64_t>("axis"), Attr<bool>("largest"));
    Output("out", found[0]);
    Output("indices", found[1]);
  }

 private:
  const Ignored sorted_ = Ignore("sorted", "false allows any order, the sorted one too");
};
P2O_MAPPER(TopK, Signature({"topk"}, {"x", "k"}, {"out", "indices"}, kLimits));

class Argsort final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    const int64_t axis = Attr<int64_t>("axis");
    const Values found =
        FirstInOrder(x, x.rank() ? x.dim(axis) : 1, axis, Attr<bool>("descending"));
    Output("out", found[0]);
    Output("indices", found[1]);
  }

 private:
  const Ignored stable_ = Ignore("stable", "TopK is always stable");
};
P2O_MAPPER(Argsort, Signature({"argsort"}, {"x"}, {"out", "indices"}, kLimits));

class ArgExtremum final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = AsNumber(Input("x"));
    const bool flatten = Attr<bool>("flatten"), whole = flatten || x.rank() == 0;
    Value index = whole ? Find(Reshape(x, {-1}), 0, false)
                        : Find(x, x.Axis(Dim(Input("axis")).number()), keep_dims_);
    if (whole && keep_dims_) index = Reshape(index, Dims(flatten ? x.rank() : 1, 1));
    const std::string dtype = Attr<std::string>("dtype");
    Output("out", dtype == "int32" ? Cast(index, DType::kInt32) : index);
  }

 private:
  Value Find(const Value& x, int64_t axis, bool keep_dims) const {
    const char* type = largest_ ? "ArgMax" : "ArgMin";
    if (!g.Has(type, x.dtype())) {  // A cast would merge close numbers.
      const Value index = FirstInOrder(x, 1, axis, largest_)[1];
      return keep_dims ? index : Squeeze(index, {axis});
    }
    return g.Op(type, {x}, {{"axis", axis}, {"keepdims", keep_dims}});
  }

  const bool largest_ = op_name() == "argmax", keep_dims_ = Attr<bool>("keepdims");
};
P2O_MAPPER(ArgExtremum, Signature({"argmax", "argmin"}, {"x", "axis"}, {"out"},
                                  "no NaN; a constant axis; int64 and float64 from opset 11"));

}  // namespace
}  // namespace p2o
