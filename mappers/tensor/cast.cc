#include "core/mapper.h"

namespace p2o {
namespace {

class CastOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", Cast(Input("x"), ParseDType(Attr<std::string>("dtype"))));
  }
};
P2O_MAPPER(CastOp, Signature({"cast"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
