#include "core/mapper.h"
#include "tensor/scattering.h"

namespace p2o {
namespace {

class PutAlongAxis final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    static const std::map<std::string, Combine> kCombines = {
        {"assign", Combine::kAssign}, {"add", Combine::kAdd},           {"mean", Combine::kAdd},
        {"mul", Combine::kMultiply},  {"multiply", Combine::kMultiply}, {"amax", Combine::kMax},
        {"amin", Combine::kMin}};
    Require(kCombines.count(reduce_) > 0, "reduce is " + reduce_ + ", which is not known");
    const Combine combine = kCombines.at(reduce_);
    const Value updates = Updates();
    Value start = x_;
    if (!include_self_ && combine != Combine::kAssign) {
      // What changes nothing when it is combined with the updates.
      const bool is_extremum = combine == Combine::kMax || combine == Combine::kMin;
      start = Put(x_, is_extremum ? updates : PerIndex(combine == Combine::kMultiply));
    }
    const Value combined = Put(start, updates, combine);
    Output("out", reduce_ == "mean" ? Mean(combined) : combined);
  }

 private:
  Value Put(const Value& x, const Value& updates, Combine combine = Combine::kAssign) const {
    return ScatterAlong(x, indices_, updates, axis_, combine);
  }

  Value PerIndex(double number) const { return Full(g, indices_.dims(), x_.dtype(), number); }

  // Paddle allows more values than indices on any axis.
  Value Updates() const {
    Value values = Cast(Input("values"), x_.dtype());
    for (int64_t axis = 0; axis < indices_.rank(); ++axis) {
      const Dim size = indices_.dim(axis);
      if (!size.Is(values.shape().at(axis))) values = Slice(values, axis, 0, size);
    }
    return values;
  }

  Value Mean(const Value& sums) const {
    const Value ones = Full(g, x_.dims(), x_.dtype(), 1);
    const Value counts =
        Put(include_self_ ? ones : Put(ones, PerIndex(0)), PerIndex(1), Combine::kAdd);
    const Value mean = sums / counts;
    if (IsFloat(x_.dtype())) return mean;
    return mean - Cast(Greater(mean * counts, sums), x_.dtype());  // Paddle rounds down.
  }

  const Value x_ = Input("arr"), indices_ = Input("indices");
  const int64_t axis_ = Attr<int64_t>("axis");
  const std::string reduce_ = Attr<std::string>("reduce");
  const bool include_self_ = Attr<bool>("include_self", true);
};
P2O_MAPPER(PutAlongAxis,
           Signature({"put_along_axis"}, {"arr", "indices", "values"}, {"out"}).InFloat32());

}  // namespace
}  // namespace p2o
