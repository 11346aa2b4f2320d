// The ops that turn ids into vectors.

#include "core/mapper.h"
#include "math/precision.h"

namespace p2o {
namespace {

class Embedding final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value ids = Input("x"), vectors = Gather(Input("weight"), AsNumber(ids));
    if (padding_id_ == -1) return Output("out", vectors);
    const Value is_padding = Unsqueeze(Equal(AsNumber(ids), padding_id_), {-1});
    Output("out", Where(is_padding, g.Scalar(vectors.dtype(), 0), vectors));
  }

 private:
  const int64_t padding_id_ = Attr<int64_t>("padding_idx");
  const Ignored sparse_ = Ignore("sparse", "only affects the gradient");
};
P2O_MAPPER(Embedding, Signature({"embedding"}, {"x", "weight"}, {"out"}));

class OneHot final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value ids = Input("x"), classes = Iota(g, Dim(Input("num_classes")), ids.dtype());
    Output("out", Cast(Equal(Unsqueeze(ids, {-1}), classes), DType::kFloat32));
  }
};
P2O_MAPPER(OneHot, Signature({"one_hot"}, {"x", "num_classes"}, {"out"}));

}  // namespace
}  // namespace p2o
