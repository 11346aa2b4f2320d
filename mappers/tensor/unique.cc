#include "core/mapper.h"

namespace p2o {
namespace {

class Unique final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    Require(Attr<bool>("is_sorted", true), "is_sorted is false");
    const Value x = Input("x");
    const Ints axis = Attr<Ints>("axis");
    Value keys = IsFloat(x.dtype()) || g.Has("Unique", x.dtype()) ? x : Cast(x, DType::kInt64);
    Attributes attributes;
    if (axis.empty()) {
      keys = Reshape(keys, {-1});
    } else {
      attributes.emplace_back("axis", x.Axis(axis[0]));
    }
    const Values found = g.Ops("Unique", {keys}, attributes, 4);
    const DType index_dtype = ParseDType(Attr<std::string>("dtype"));
    Output("out", Cast(found[0], x.dtype()));
    Output("indices", Cast(found[1], index_dtype));
    Output("inverse", Cast(found[2], index_dtype));
    Output("counts", Cast(found[3], index_dtype));
  }

 private:
  const Ignored indices_ = Ignore("return_index", "unused results are dropped"),
                inverse_ = Ignore("return_inverse", "unused results are dropped"),
                counts_ = Ignore("return_counts", "unused results are dropped");
};
P2O_MAPPER(Unique, Signature({"unique"}, {"x"}, {"out", "indices", "inverse", "counts"}, "no NaN"));

}  // namespace
}  // namespace p2o
