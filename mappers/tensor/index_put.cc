// x[indices] = value, where each index is a tensor of integers or a mask.

#include "core/mapper.h"
#include "tensor/indexing.h"
#include "tensor/scattering.h"

namespace p2o {
namespace {

class IndexPut final : public Mapper {
 public:
  using Mapper::Mapper;

  bool Prefers(int rung) const override { return rung == (FillsOneMask() ? 7 : 11); }

  void Opset11() override {
    Values coordinates;
    for (const Value& index : indices_) {
      if (index.dtype() != DType::kBool) {
        coordinates.push_back(index);
        continue;
      }
      Require(index.rank() > 0, "an index is a single bool");
      const Value found = NonZero(index);
      for (int64_t i = 0; i < index.rank(); ++i) coordinates.push_back(TakeOne(found, i, 0));
    }
    coordinates = BroadcastTogether(coordinates);
    const auto depth = static_cast<int64_t>(coordinates.size());
    const Dims dims = Join({coordinates.at(0).dims(), Part(x_.dims(), depth)});
    Value updates = value_;
    while (updates.shape().size() > dims.size()) updates = Squeeze(updates, {0});
    const Combine combine = accumulate_ ? Combine::kAdd : Combine::kAssign;
    Output("out", ScatterAt(x_, coordinates, Expand(updates, dims), combine));
  }

  void Opset7() override {
    Require(FillsOneMask(), "below opset 11 it can only set one mask's entries to one value");
    Value mask = indices_[0];
    while (mask.rank() < x_.rank()) mask = Unsqueeze(mask, {-1});
    const Value fill = x_.rank() == 0 ? Reshape(value_, {}) : value_;
    Output("out", Where(mask, fill, x_));
  }

 private:
  // Whether every entry that a lone mask selects gets the same value.
  bool FillsOneMask() const {
    if (accumulate_ || indices_.size() != 1 || indices_[0].dtype() != DType::kBool) return false;
    const int64_t entry_rank = x_.rank() - indices_[0].rank();
    return value_.rank() <= entry_rank ||
           (value_.rank() == entry_rank + 1 && value_.shape()[0] == 1);
  }

  const Value x_ = Input("x"), value_ = Cast(Input("value"), x_.dtype());
  const Values indices_ = InputList("indices");
  const bool accumulate_ = Attr<bool>("accumulate");
};
P2O_MAPPER(IndexPut, Signature({"index_put"}, {"x", "indices", "value"}, {"out"},
                               "below opset 11, only one mask set to one value"));

}  // namespace
}  // namespace p2o
