// Following back pointers to the best sequences: after a beam search, or through a CRF.

#include "core/mapper.h"
#include "math/scanning.h"
#include "nn/image.h"
#include "tensor/sorting.h"

namespace p2o {
namespace {

// `back` is [steps, batch, states], and gives for each state after a step the state before it. The
// result gives that state for each state after the last step.
Value TracedBack(const Value& back) {
  const auto follow = [](const Values& first, const Values& then) {
    return Values{TakeAlong(then[0], first[0], -1)};
  };
  return Reversed(Scan({Reversed(back, 0)}, 0, follow)[0], 0);
}

class GatherTree final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value ids = Input("ids"), parents = Cast(Input("parents"), DType::kInt64);
    RequireRank(ids, 3);
    const Value stay = Expand(Iota(g, ids.dim(2)), {1, ids.dim(1), 1});
    const Value back = Gather(Concat({parents, stay}, 0), Iota(g, ids.dim(0)) + 1);
    Output("out", TakeAlong(ids, TracedBack(back), -1));
  }
};
P2O_MAPPER(GatherTree, Signature({"gather_tree"}, {"ids", "parents"}, {"out"},
                                 "an unknown number of steps needs Loop, from opset 11"));

class Viterbi final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    RequireRank(emitted_, 3);
    const Dim batch = emitted_.dim(0), steps = emitted_.dim(1), tags = emitted_.dim(2);
    // Trip t moves to step t + 1, if the sequence has one. The last trip never does.
    const auto move = [&](const Value& t, const Values& carried) -> Values {
      const Value moves = Greater(lengths_, t + 1);
      const Value sums = Unsqueeze(carried[0], {2}) + transitions_;
      const Value best = Reduce("ReduceMax", sums, {1}) + EmittedAt(Minimum(t + 1, steps - 1));
      return {g.Scalar(DType::kBool, 1), Where(moves, best, carried[0]),
              Where(moves, BestOf(sums), Iota(g, tags))};
    };
    const bool has_ends = Attr<bool>("include_bos_eos_tag");
    // The last row holds the scores of starting with each tag, and the one before those of ending.
    const auto row = [&](int64_t back) { return Gather(transitions_, (tags - back).Scalar(g)); };
    const Value first = EmittedAt(g.Scalar(DType::kInt64, 0));
    const Values found = g.Loop(steps.Scalar(g), {}, {has_ends ? first + row(1) : first}, move);
    const Value last =
        has_ends ? Where(Greater(lengths_, 0), found[0] + row(2), found[0]) : found[0];
    Output("scores", Reduce("ReduceMax", last, {1}));
    if (!IsUsed("path")) return;
    const Value ends = Expand(Unsqueeze(BestOf(last), {0, 2}), {steps, batch, 1});
    const Value by_step = TakeAlong(TracedBack(Reshape(found[1], {steps, batch, tags})), ends, 2);
    const Value path = Transpose(Squeeze(by_step, {2}), {1, 0});
    const Dim longest(Reduce("ReduceMax", lengths_, {0, 1}));
    Output("path", Slice(Where(Less(Iota(g, steps), lengths_), path, 0), 1, 0, longest));
  }

 private:
  Value EmittedAt(const Value& step) const { return Gather(emitted_, step, 1); }
  Value BestOf(const Value& x) const { return g.Op("ArgMax", {x}, {{"axis", 1}, {"keepdims", 0}}); }

  const Value emitted_ = Input("potentials"), transitions_ = Input("transition_params");
  const Value lengths_ = Reshape(Cast(Input("lengths"), DType::kInt64), {-1, 1});
};
P2O_MAPPER(Viterbi, Signature({"viterbi_decode"}, {"potentials", "transition_params", "lengths"},
                              {"scores", "path"}, "the scores must be finite")
                        .InFloat32());

}  // namespace
}  // namespace p2o
