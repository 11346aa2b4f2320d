// The ops that write whole rows or slices by index.

#include "core/mapper.h"
#include "tensor/indexing.h"
#include "tensor/scattering.h"

namespace p2o {
namespace {

class Scatter final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const Value x = Input("x"), rows = Reshape(Input("index"), {-1});
    Value updates = Input("updates");
    if (updates.rank() < x.rank()) updates = Unsqueeze(updates, {0});
    // Paddle allows more updates than indices.
    if (!rows.dim(0).known() || updates.shape()[0] != rows.shape()[0]) {
      updates = Slice(updates, 0, 0, rows.dim(0));
    }
    if (Attr<bool>("overwrite")) {
      return Output("out", ScatterRows(x, rows, updates, Combine::kAssign));
    }
    const Value zeros = Full(g, updates.dims(), x.dtype(), 0);
    const Value cleared = ScatterRows(x, rows, zeros, Combine::kAssign);
    Output("out", ScatterRows(cleared, rows, updates, Combine::kAdd));
  }
};
P2O_MAPPER(Scatter, Signature({"scatter"}, {"x", "index", "updates"}, {"out"}));

class ScatterNdAdd final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    Output("out", ScatterAt(Input("x"), Columns(Input("index")), Input("updates"), Combine::kAdd));
  }
};
P2O_MAPPER(ScatterNdAdd, Signature({"scatter_nd_add"}, {"x", "index", "updates"}, {"out"},
                                   "the index's last size is known, and not 0"));

class IndexAdd final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const int64_t axis = Attr<int64_t>("axis");
    const Value x = MoveAxis(Input("x"), axis, 0), updates = MoveAxis(Input("add_value"), axis, 0);
    Output("out", MoveAxis(ScatterRows(x, Input("index"), updates, Combine::kAdd), 0, axis));
  }
};
P2O_MAPPER(IndexAdd, Signature({"index_add"}, {"x", "index", "add_value"}, {"out"}));

}  // namespace
}  // namespace p2o
