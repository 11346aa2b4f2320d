// The ops that rank the elements of an axis.

#include "core/mapper.h"
#include "math/precision.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

// The first `count` elements in order, and their indices. Of equal elements the earlier one leads.
Values Leading(const Value& x, const Dim& count, int64_t axis, bool largest) {
  Graph& g = x.graph();
  if (x.rank() == 0) return {x, g.Scalar(DType::kInt64, 0)};
  axis = x.Axis(axis);
  if (g.opset() >= 11) {
    const Values found =
        g.Ops("TopK", {AsNumber(x), count.Tensor(g)}, {{"axis", axis}, {"largest", largest}}, 2);
    return {Cast(found[0], x.dtype()), found[1]};
  }
  Require(x.dtype() == DType::kFloat32, "below opset 11 only float32 can be sorted");
  Values inputs = {largest ? x : -x};
  Attributes attributes = {{"axis", axis}};
  if (g.opset() == 10) {
    inputs.push_back(count.Tensor(g));
  } else {
    attributes.emplace_back("k", count.number());
  }
  const Values found = g.Ops("TopK", inputs, attributes, 2);
  return {largest ? found[0] : -found[0], found[1]};
}

constexpr char kLimits[] =
    "no NaN; equal elements keep their order, which Paddle promises only of a stable argsort; "
    "below opset 11 only float32, and below 10 a count that is known";

class TopK final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Values found =
        Leading(Input("x"), Dim(Input("k")), Attr<int64_t>("axis"), Attr<bool>("largest"));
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
    const Values found = Leading(x, x.rank() ? x.dim(axis) : 1, axis, Attr<bool>("descending"));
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
      const Value index = Leading(x, 1, axis, largest_)[1];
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
