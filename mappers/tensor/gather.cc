// The ops that read by index.

#include "core/mapper.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

class GatherOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x"), index = Input("index");
    const int64_t axis =
        op_name() == "gather" ? Dim(Input("axis")).number() : Attr<int64_t>("axis");
    // A column of indices counts as a vector, and index_select never drops the axis.
    const bool as_vector = index.rank() == 2 || op_name() == "index_select";
    Output("out", Take(x, as_vector ? Reshape(index, {-1}) : index, axis));
  }
};
P2O_MAPPER(GatherOp, Signature({"gather", "index_select"}, {"x", "index", "axis"}, {"out"},
                               "a constant axis"));

class GatherNd final : public Mapper {
 public:
  using Mapper::Mapper;

  // For one coordinate, a plain Gather is enough.
  bool Prefers(int rung) const override { return rung == 7 || depth_ > 1; }

  void Opset11() override {
    Require(depth_ > 0, "an index has no coordinates");
    Output("out", g.Op("GatherND", {x_, Cast(index_, DType::kInt64)}));
  }

  void Opset7() override {
    const Dims dims = x_.dims();
    if (depth_ == 0) return Output("out", Expand(x_, Join({Part(index_.dims(), 0, -1), dims})));
    if (depth_ == 1) return Output("out", Take(x_, Squeeze(index_, {-1}), 0));
    const Value rows = Reshape(x_, Join({{Product(Part(dims, 0, depth_))}, Part(dims, depth_)}));
    Output("out", Gather(rows, FlatPositions(x_, Columns(index_))));
  }

 private:
  const Value x_ = Input("x"), index_ = Input("index");
  const int64_t depth_ = index_.FixedSize(-1, "the number of coordinates in an index");
};
P2O_MAPPER(GatherNd,
           Signature({"gather_nd"}, {"x", "index"}, {"out"}, "the index's last size is known"));

class TakeAlongAxis final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    Output("out", g.Op("GatherElements", {x_, indices_}, {{"axis", axis_}}));
  }

  void Opset7() override {
    Output("out", Gather(Reshape(x_, {-1}), FlatPositionsAlong(x_, indices_, axis_)));
  }

 private:
  const Value x_ = Input("x"), indices_ = Input("indices");
  const int64_t axis_ = x_.Axis(op_name() == "index_sample" ? 1 : Attr<int64_t>("axis"));
};
P2O_MAPPER(TakeAlongAxis,
           Signature({"take_along_axis", "index_sample"}, {"x", "indices"}, {"out"}));

}  // namespace
}  // namespace p2o
