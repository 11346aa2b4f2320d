#include "core/mapper.h"

namespace p2o {
namespace {

class Shape final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const DType dtype = op_name() == "shape64" ? DType::kInt64 : DType::kInt32;
    Output("out", Cast(g.Op("Shape", {Input("input")}), dtype));
  }
};
P2O_MAPPER(Shape, Signature({"shape", "shape64"}, {"input"}, {"out"}));

class Numel final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value count = g.Op("Size", {Input("x")});
    Output("out", op_name() == "is_empty" ? Equal(count, 0) : count);
  }
};
P2O_MAPPER(Numel, Signature({"numel", "is_empty"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
