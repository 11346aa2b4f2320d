#include "core/mapper.h"
#include "nn/image.h"
#include "tensor/scattering.h"

namespace p2o {
namespace {

class Unpool final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    for (const char* name : {"ksize", "strides", "padding", "paddings"}) {
      Ignore(name, "the output's sizes and the indices say it all");
    }
    Require(!ChannelOrder(Attr<std::string>("data_format")).last(), "its channels come last");
    const Value x = Input("x");
    const Dims given =
        op_name() == "unpool" ? InputDims("output_size") : ToDims(Attr<Ints>("output_size"));
    Require(x.rank() > 2 && static_cast<int64_t>(given.size()) == x.rank() - 2,
            "its output sizes do not fit the rank");
    for (const Dim& size : given) {
      Require(!size.known() || size.number() > 0, "an output size is not positive");
    }
    const auto planes = [&](const Value& all) { return g.Op("Flatten", {all}, {{"axis", 2}}); };
    const Value zeros = Full(g, {x.dim(0) * x.dim(1), Product(given)}, x.dtype(), 0);
    const Value out = ScatterAlong(zeros, planes(Input("indices")), planes(x), 1, Combine::kAssign);
    Output("out", Reshape(out, Join({Part(x.dims(), 0, 2), given})));
  }
};
P2O_MAPPER(Unpool, Signature({"unpool", "unpool3d"}, {"x", "indices", "output_size"}, {"out"},
                             "of different values for one place, the runtime picks one"));

}  // namespace
}  // namespace p2o
