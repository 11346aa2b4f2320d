#include "core/mapper.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

class Repeat : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  const Value x_ = Input("x");
  const int64_t axis_ = Attr<int64_t>("axis");
  const Ignored size_ = Ignore("output_size", "repeats what the other operands imply");
};

class RepeatEqually final : public Repeat {
 public:
  using Repeat::Repeat;

  void Opset7() override {
    const int64_t repeats = Attr<int64_t>("repeats");
    const Value sources = Iota(g, x_.dim(axis_) * repeats) / std::max<int64_t>(repeats, 1);
    Output("out", Gather(x_, sources, axis_));
  }
};
P2O_MAPPER(RepeatEqually, Signature({"repeat_interleave"}, {"x"}, {"out"}));

class RepeatEach final : public Repeat {
 public:
  using Repeat::Repeat;

  // Row i of a mask has repeats[i] ones, so the ones' row numbers are the entries to read.
  void Opset9() override {
    const Value repeats = Expand(Cast(Input("repeats"), DType::kInt32), {x_.dim(axis_)});
    const Value never_empty = Concat({repeats, Full(g, {1}, DType::kInt32, 1)}, 0);
    const Dim most(Reduce("ReduceMax", never_empty, {0}));
    const Value mask = Less(Iota(g, most, DType::kInt32), Unsqueeze(repeats, {1}));
    Output("out", Gather(x_, TakeOne(NonZero(mask), 0, 0), axis_));
  }
};
P2O_MAPPER(RepeatEach,
           Signature({"repeat_interleave_with_tensor_index"}, {"x", "repeats"}, {"out"}));

}  // namespace
}  // namespace p2o
