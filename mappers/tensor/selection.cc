// Small ops that pick or mark elements by their position.

#include "math/formula.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

P2O_FORMULA(Multiplex, Mapper, Signature({"multiplex"}, {"inputs", "index"}, {"out"})) {
  const Value all = Concat(InputList("inputs"), 0);
  const Value choice = Cast(Reshape(Input("index"), {-1}), DType::kInt64);
  return Gather(all, choice * InputList("inputs")[0].dim(0) + Iota(g, choice.dim(0)));
}

P2O_FORMULA(SequenceMask, Mapper,
            Signature({"sequence_mask"}, {"x", "max_len"}, {"out"},
                      "a max_len that is computed must not be negative")) {
  Require(!IsFloat(Input("x").dtype()), "its lengths are not integers");
  const Value lengths = Cast(Input("x"), DType::kInt64);
  Dim width(Input("max_len"));
  if (width.known() && width.number() < 0) {
    width = Dim(Reduce("ReduceMax", Concat({Reshape(lengths, {-1}), g.Int64s({0})}, 0), {0}));
  }
  const Value mask = Less(Iota(g, width), Unsqueeze(lengths, {-1}));
  return Cast(mask, ParseDType(Attr<std::string>("out_dtype")));
}

P2O_FORMULA(ShardIndex, Mapper, Signature({"shard_index"}, {"x"}, {"out"})) {
  const Dim size = CeilDiv(Attr<int64_t>("index_num"), Attr<int64_t>("nshards"));
  const Value within = Input("x") - size * Attr<int64_t>("shard_id");
  return Where(And(Greater(within, -1), Less(within, size)), within, Attr<int64_t>("ignore_value"));
}

}  // namespace
}  // namespace p2o
