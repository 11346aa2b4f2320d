#include "core/mapper.h"

namespace p2o {
namespace {

class ReshapeOp final : public Mapper {
 public:
  using Mapper::Mapper;

  // 0 and -1 mean in ONNX what they mean in Paddle, so the shape passes through as it is. Only for
  // an empty tensor does Paddle read 0 as a size.
  void Opset7() override {
    const Ints& sizes = x_.shape();
    const bool is_empty = std::count(sizes.begin(), sizes.end(), 0) > 0;
    const auto known = KnownInts(shape_);
    if (is_empty && known && std::count(known->begin(), known->end(), -1) == 0) {
      return Output("out", Reshape(x_, shape_));
    }
    Output("out", g.Op("Reshape", {x_, ToTensor(g, shape_)}));
  }

 private:
  const Value x_ = Input("x");
  const Dims shape_ = InputDims("shape");
};
P2O_MAPPER(ReshapeOp, Signature({"reshape"}, {"x", "shape"}, {"out"}));

}  // namespace
}  // namespace p2o
