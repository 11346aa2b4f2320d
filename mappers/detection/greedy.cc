#include "detection/greedy.h"

#include <limits>

#include "core/tuning.h"
#include "detection/lists.h"

namespace p2o {
namespace {

constexpr double kHuge = std::numeric_limits<float>::max();

// The threshold once 0, 1, 2 ... boxes have stayed, rounded as Paddle does. The last one holds on.
Floats Thresholds(const GreedyRule& rule, DType dtype) {
  constexpr size_t kMostSteps = 1 << 16;
  Floats steps = {rule.threshold};
  while (rule.eta < 1 && steps.back() > 0.5 && static_cast<int64_t>(steps.size()) != rule.most) {
    Require(steps.size() < kMostSteps, "eta is too close to 1; use 1, or at most 0.9999");
    const double next = steps.back() * rule.eta;
    steps.push_back(dtype == DType::kFloat64 ? next : static_cast<float>(next));
  }
  return steps;
}

// The threshold that each box meets, after so many others have stayed.
Value ThresholdAfter(const Floats& thresholds, DType dtype, const Value& stayed) {
  Graph& g = stayed.graph();
  const auto count = static_cast<int64_t>(thresholds.size());
  if (count == 1) return g.Scalar(dtype, thresholds[0]);
  return Gather(g.Constant(dtype, {count}, thresholds), Minimum(stayed, count - 1));
}

// Overlaps as they count: NaN suppresses, and a rival that does not `matter` never does.
Value Threats(const Value& overlaps, const Value& matter) {
  return Where(matter, Where(IsNumber(overlaps), overlaps, kHuge), -kHuge);
}

// Which boxes of a block stay. `within` is their overlap with each earlier box of the block, and
// `before` their largest overlap with a box that stayed from earlier blocks. Each round decides all
// boxes from the last round's guess. That settles at least one more box, and usually most.
// `stayed_before` counts, for a guess, the boxes that stay ahead of each.
Value Settle(const Value& within, const Value& before, const Floats& thresholds,
             int64_t most_rounds, const std::function<Value(const Value& guess)>& stayed_before) {
  Graph& g = within.graph();
  const DType dtype = within.dtype();
  const auto round = [&](const Value&, const Values& guess) -> Values {
    const Value ceiling = Where(guess[0], g.Scalar(dtype, kHuge), -kHuge);
    const Value largest = Maximum(before, Reduce("ReduceMax", Minimum(within, ceiling), {1}));
    const Value stay =
        Not(Greater(largest, ThresholdAfter(thresholds, dtype, stayed_before(guess[0]))));
    return {Greater(CountTrue(g.Op("Xor", {stay, guess[0]}), 0), 0), stay};
  };
  const Value first_guess = Not(Greater(before, thresholds[0]));
  return g.Loop(g.Scalar(DType::kInt64, most_rounds), {}, {first_guess}, round)[0];
}

}  // namespace

bool CanSuppressNatively(const Value& boxes, const GreedyRule& rule) {
  return ListsCanGrow(boxes.graph()) && boxes.graph().Has("NonMaxSuppression", boxes.dtype()) &&
         rule.threshold >= 0 && rule.threshold <= 1 && (rule.eta >= 1 || rule.threshold <= 0.5);
}

Value SuppressNatively(const Value& boxes, const GreedyRule& rule) {
  Graph& g = boxes.graph();
  const Dim count = boxes.dim(0);
  // Ranks in place of the scores leave no tie for the runtime to break.
  const Value ranks = Cast(count.Tensor(g) - Iota(g, count), DType::kFloat32);
  const Value selected =
      g.Op("NonMaxSuppression", {Unsqueeze(boxes, {0}), Unsqueeze(ranks, {0, 1}),
                                 (rule.most < 0 ? count : Dim(rule.most)).Tensor(g),
                                 g.Constant(DType::kFloat32, {1}, Floats{rule.threshold})});
  return Gather(Reshape(selected, {-1, 3}), g.Scalar(DType::kInt64, 2), 1);
}

Value SuppressInBlocks(const Value& boxes, const GreedyRule& rule, const Overlap& overlap) {
  Graph& g = boxes.graph();
  const Dim count = boxes.dim(0);
  const Value none = EmptyList(g, DType::kInt64);
  if (count.Is(0)) return none;
  const Floats thresholds = Thresholds(rule, boxes.dtype());
  const auto add_block = [&](const Value& number, const Values& carried) -> Values {
    const Value stayed = carried[0], block = BlockPositions(number, g.tuning().greedy_block, count);
    const Value rivals = Concat({block, stayed}, 0);
    const Value measured = overlap(Gather(boxes, block), Gather(boxes, rivals));
    const Value threats = Threats(measured, Less(rivals, Unsqueeze(block, {1})));
    // The block's last box threatens none. Its column keeps the reduction from being empty.
    const Value before = Reduce("ReduceMax", Slice(threats, 1, block.dim(0) - 1, INT64_MAX), {1});
    const Value stay = Settle(
        Slice(threats, 1, 0, block.dim(0)), before, thresholds, g.tuning().greedy_block,
        [&](const Value& guess) { return Slice(RunBounds(guess), 0, 0, -1) + stayed.dim(0); });
    const Value all = Concat({stayed, Gather(block, Positions(stay))}, 0);
    return {rule.most < 0 ? g.Scalar(DType::kBool, 1) : Less(all.dim(0).Scalar(g), rule.most), all};
  };
  return Leading(
      g.Loop(CeilDiv(count, g.tuning().greedy_block).Scalar(g), {}, {none}, add_block)[0],
      rule.most);
}

Overlap OverlapOfBoxes(Units units) {
  return
      [units](const Value& rows, const Value& columns) { return BoxOverlap(rows, columns, units); };
}

Kept SuppressRanked(const Candidates& candidates, const GreedyRule& rule, const Overlap& overlap) {
  Graph& g = candidates.keys.graph();
  const auto judge = [&](const Block& block) -> Suppression::Verdict {
    const Rivals& own = block.itself;
    const DType dtype = own.boxes.dtype();
    const Dim size = block.keys.dim(0);
    const Floats thresholds = Thresholds(rule, dtype);
    const auto threats = [&](const Rivals& rivals) {
      return Threats(overlap(own.boxes, rivals.boxes), rivals.matter);
    };
    const auto add_earlier = [&](const Rivals& stayed, const Values& so_far) -> Values {
      return {Maximum(so_far[0], Reduce("ReduceMax", threats(stayed), {1})),
              thresholds.size() > 1 ? so_far[1] + CountTrue(stayed.matter, 1) : so_far[1]};
    };
    const Values before = block.over_earlier(
        {Full(g, {size}, dtype, -kHuge), Full(g, {size}, DType::kInt32, 0)}, add_earlier);
    return {Settle(threats(own), before[0], thresholds, size.number(),
                   [&](const Value& guess) {
                     return before[1] + CountTrue(And(own.matter, guess), 1);
                   }),
            {}};
  };
  const Dim all = candidates.Most();
  const Dim room = rule.most < 0 ? all : all.known() ? Min(all, rule.most) : rule.most;
  return KeepInRankedBlocks(candidates, {room, 0, judge});
}

Kept SuppressListed(const Value& boxes, const Value& takes_part, const GreedyRule& rule,
                    const Overlap& overlap) {
  const Value ranks = -Iota(boxes.graph(), boxes.dim(0), DType::kFloat32);
  const Value keys = Unsqueeze(Where(takes_part, ranks, kNoCandidate), {0});
  const auto boxes_of = [&](const Value&, const Value& at) { return Gather(boxes, at); };
  return SuppressRanked({keys, -1, boxes_of}, rule, overlap);
}

}  // namespace p2o
