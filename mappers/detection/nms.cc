#include "core/mapper.h"
#include "detection/greedy.h"

namespace p2o {
namespace {

class Nms final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    RequireShape(boxes_, "boxes", 2, 4);
    if (!CanSuppressNatively(boxes_, rule_)) {
      return Output("out", SuppressInBlocks(boxes_, rule_, ClampedBoxOverlap));
    }
    // ONNX would turn an inverted box round. In Paddle it meets nothing, like one without area.
    const auto [low, high] = Halves(boxes_);
    Output("out", SuppressNatively(Concat({low, Maximum(low, high)}, 1), rule_));
  }

 private:
  const Value boxes_ = Input("boxes");
  const GreedyRule rule_{Attr<double>("threshold")};
};
P2O_MAPPER(Nms, Signature({"nms"}, {"boxes"}, {"out"}).InFloat32());

}  // namespace
}  // namespace p2o
