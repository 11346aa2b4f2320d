#include "core/mapper.h"
#include "detection/greedy.h"
#include "detection/lists.h"

namespace p2o {
namespace {

class Nms final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    RequireShape(boxes_, "boxes", 2, 4);
    if (!ListsCanGrow(g)) return Output("out", WithFixedShapes());
    if (!CanSuppressNatively(boxes_, rule_)) {
      return Output("out", SuppressInBlocks(boxes_, rule_, ClampedBoxOverlap));
    }
    // ONNX would turn an inverted box round. In Paddle it meets nothing, like one without area.
    const auto [low, high] = Halves(boxes_);
    Output("out", SuppressNatively(Concat({low, Maximum(low, high)}, 1), rule_));
  }

 private:
  Value WithFixedShapes() const {
    const Value all = g.WithPadding(boxes_);
    if (all.dim(0).Is(0)) return EmptyList(g, DType::kInt64);
    const Kept kept = SuppressListed(all, IsReal(boxes_, 0), rule_, ClampedBoxOverlap);
    return CollectCounted(g, 1, [&](const Value&) {
      return Values{Cast(kept.position, DType::kInt64), kept.count};
    })[0];
  }

  const Value boxes_ = Input("boxes");
  const GreedyRule rule_{Attr<double>("threshold")};
};
P2O_MAPPER(Nms, Signature({"nms"}, {"boxes"}, {"out"}).InFloat32());

}  // namespace
}  // namespace p2o
