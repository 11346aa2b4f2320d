#include "core/mapper.h"
#include "math/precision.h"

namespace p2o {
namespace {

class Clip final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", Cast(Clamp(AsNumber(x_), LoweredValue("min"), LoweredValue("max")), x_.dtype()));
  }

 private:
  Value LoweredValue(const std::string& name) const {
    return Cast(Reshape(Input(name), {}), AsNumber(x_).dtype());
  }

  const Value x_ = Input("x");
};
P2O_MAPPER(Clip, Signature({"clip"}, {"x", "min", "max"}, {"out"}, kNanMayBeLost));

}  // namespace
}  // namespace p2o
