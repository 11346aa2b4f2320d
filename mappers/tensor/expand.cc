// The ops that broadcast or repeat whole tensors.

#include "core/mapper.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

// Paddle keeps an axis whose size is given as -1. ONNX does that for 1.
Value ExpandKeeping(const Value& x, Dims dims) {
  for (Dim& dim : dims) dim = dim.Is(-1) ? 1 : dim.known() ? dim : Dim(Abs(dim.Tensor(x.graph())));
  return Expand(x, dims);
}

class ExpandOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override { Output("out", ExpandKeeping(Input("x"), InputDims("shape"))); }
};
P2O_MAPPER(ExpandOp, Signature({"expand"}, {"x", "shape"}, {"out"}));

class ExpandAs final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x"), y = OptionalInput("y");
    const Dims saved = ToDims(Attr<Ints>("target_shape"));
    Output("out", y ? Expand(x, y.dims()) : ExpandKeeping(x, saved));
  }
};
P2O_MAPPER(ExpandAs, Signature({"expand_as"}, {"x", "y"}, {"out"}));

class BroadcastTensors final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override { OutputList("out", BroadcastTogether(InputList("input"))); }
};
P2O_MAPPER(BroadcastTensors, Signature({"broadcast_tensors"}, {"input"}, {"out"}));

class Meshgrid final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Values grids = InputList("inputs");
    Dims dims;
    for (Value& line : grids) {
      if (line.rank() == 0) line = Unsqueeze(line, {0});
      dims.push_back(line.dim(0));
    }
    const auto rank = static_cast<int64_t>(grids.size());
    for (int64_t i = 0; i < rank; ++i) grids[i] = Expand(AlongAxis(grids[i], i, rank), dims);
    OutputList("out", grids);
  }
};
P2O_MAPPER(Meshgrid, Signature({"meshgrid"}, {"inputs"}, {"out"}));

class TileOp final : public Mapper {
 public:
  using Mapper::Mapper;

  // The shorter of the shape and the repeats gets leading ones.
  void Opset7() override {
    const Value x = Input("x");
    Dims repeats = InputDims("repeat_times");
    Ints added;
    for (size_t i = x.rank(); i < repeats.size(); ++i) added.push_back(added.size());
    while (repeats.size() < x.shape().size()) repeats.insert(repeats.begin(), 1);
    Output("out", Tile(Unsqueeze(x, added), repeats));
  }
};
P2O_MAPPER(TileOp, Signature({"tile"}, {"x", "repeat_times"}, {"out"}));

}  // namespace
}  // namespace p2o
