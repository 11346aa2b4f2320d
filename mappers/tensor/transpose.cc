#include "core/mapper.h"

namespace p2o {
namespace {

class TransposeOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override { Output("out", Transpose(Input("x"), Attr<Ints>("perm"))); }
};
P2O_MAPPER(TransposeOp, Signature({"transpose"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
