#include "core/mapper.h"

namespace p2o {
namespace {

class ExpandOp final : public Mapper {
 public:
  using Mapper::Mapper;

  // Paddle keeps an axis whose size is given as -1. ONNX does that for 1.
  void Opset7() override {
    Dims dims = InputDims("shape");
    for (Dim& dim : dims) dim = dim.Is(-1) ? 1 : dim.known() ? dim : Dim(Abs(dim.Tensor(g)));
    Output("out", Expand(Input("x"), dims));
  }
};
P2O_MAPPER(ExpandOp, Signature({"expand"}, {"x", "shape"}, {"out"}));

}  // namespace
}  // namespace p2o
