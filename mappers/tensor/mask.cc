// The ops that select elements by a mask.

#include "core/mapper.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

class WhereOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", Where(Cast(Input("condition"), DType::kBool), Input("x"), Input("y")));
  }
};
P2O_MAPPER(WhereOp, Signature({"where"}, {"condition", "x", "y"}, {"out"}));

class MaskedFill final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    Value fill = Cast(Input("value"), x.dtype());
    if (fill.shape() == Ints{1}) fill = Squeeze(fill, {0});
    Output("out", Where(Cast(Input("mask"), DType::kBool), fill, x));
  }
};
P2O_MAPPER(MaskedFill, Signature({"masked_fill"}, {"x", "mask", "value"}, {"out"}));

class MaskedSelect final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset9() override {
    const Values both = BroadcastTogether({Input("x"), Input("mask")});
    Output("out", Gather(Reshape(both[0], {-1}), Squeeze(NonZero(Reshape(both[1], {-1})), {0})));
  }
};
P2O_MAPPER(MaskedSelect, Signature({"masked_select"}, {"x", "mask"}, {"out"}));

class NonZeroOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset9() override { Output("out", Transpose(NonZero(Input("condition")), {1, 0})); }
};
P2O_MAPPER(NonZeroOp, Signature({"nonzero"}, {"condition"}, {"out"}));

}  // namespace
}  // namespace p2o
