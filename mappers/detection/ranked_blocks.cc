#include "detection/ranked_blocks.h"

#include "core/tuning.h"
#include "detection/lists.h"

namespace p2o {
namespace {

Value Scattered(const Value& list, const Value& places, const Value& items) {
  return list.graph().Op("ScatterElements", {list, places, items}, {{"axis", 0}});
}

class Ranking {
 public:
  Ranking(const Candidates& candidates, const Suppression& suppression)
      : g(candidates.keys.graph()), candidates_(candidates), suppression_(suppression) {
    const Dim all = Product(candidates.keys.dims());
    Require(!all.known() || all.number() <= INT32_MAX, "it has more than 2^31 scores");
    size_ = g.tuning().ranked_block;
    if (all.known()) size_ = std::min(size_, all.number());
    // TopK needs a whole block to choose from.
    keys_ = all.known() ? candidates.keys : Pad(candidates.keys, {0, 0}, {0, size_}, kNoCandidate);
    // The last block may overshoot the room. The last row takes what is not kept.
    length_ = (CeilDiv(suppression.room, size_) + 2) * size_;
  }

  Kept Run() const {
    Values start = {Reshape(keys_, {-1}), Full(g, {keys_.dim(0)}, DType::kInt32, 0),
                    g.Scalar(DType::kInt32, 0), Full(g, {length_}, DType::kInt32, 0)};
    start.insert(start.end(), suppression_.marks, Full(g, {length_}, keys_.dtype(), 0));
    const Dim trips = CeilDiv(Product(keys_.dims()), size_);
    const auto trip = [&](const Value&, const Values& state) { return AddBlock(state); };
    Values end = trips.Is(1) ? AddBlock(start) : g.Loop(trips.Scalar(g), {}, start, trip);
    if (trips.Is(1)) end.erase(end.begin());
    const auto cut = [&](const Value& list) { return Slice(list, 0, 0, suppression_.room); };
    Kept kept = Located(cut(end[kPlaces]), {}, Minimum(end[kCount], suppression_.room));
    for (size_t i = kMarks; i < end.size(); ++i) kept.marks.push_back(cut(end[i]));
    return kept;
  }

 private:
  // What the loop carries: the keys that are left, how many of each class have been taken, and
  // the number, the places among the keys and the marks of those that were kept.
  enum State { kKeys, kTaken, kCount, kPlaces, kMarks };

  Kept Located(const Value& places, const Values& marks, const Value& count) const {
    const Value label = places / keys_.dim(1);
    return {label, places - label * keys_.dim(1), marks, count};
  }

  Value SameClass(const Value& labels, const Value& others) const {
    return Equal(Unsqueeze(labels, {1}), Unsqueeze(others, {0}));
  }

  Values AddBlock(const Values& state) const {
    const Values best = g.Ops("TopK", {state[kKeys], g.Int64s({size_})}, {{"axis", 0}}, 2);
    const Value places = Cast(best[1], DType::kInt32), order = Iota(g, size_, DType::kInt32);
    const Kept at = Located(places, {}, {});
    const Value follows = And(SameClass(at.label, at.label), Less(order, Unsqueeze(order, {1})));
    Values next = state;
    next[kKeys] = Scattered(state[kKeys], places, Full(g, {size_}, keys_.dtype(), kNoCandidate));
    Value counts = Greater(best[0], kNoCandidate);
    if (IsCapped()) {
      const Value rank = Gather(state[kTaken], at.label) + CountTrue(follows, 1);
      counts = And(counts, Less(rank, candidates_.per_class));
      const Value classes = Iota(g, keys_.dim(0), DType::kInt32);
      next[kTaken] = state[kTaken] + CountTrue(SameClass(classes, at.label), 1);
      next[kKeys] = WithoutFullClasses(next[kKeys], next[kTaken]);
    }

    const auto over_earlier = [&](const Values& start, const Block::Step& step) {
      return OverEarlier(state, at.label, start, step);
    };
    const Rivals itself = {BoxesOf(at), And(follows, counts), {}};
    const auto [keep, marks] = suppression_.judge({best[0], counts, itself, over_earlier});
    const Value kept = And(keep, counts);
    const Value running = g.Op("CumSum", {Cast(kept, DType::kInt32), g.Scalar(DType::kInt64, 0)});
    const Value rows = Where(kept, running + (state[kCount] - 1), length_ - 1);
    next[kCount] = state[kCount] + CountTrue(kept, 0);
    next[kPlaces] = Scattered(state[kPlaces], rows, places);
    for (size_t i = 0; i < marks.size(); ++i) {
      next[kMarks + i] = Scattered(state[kMarks + i], rows, marks[i]);
    }

    const Value latest = Gather(best[0], g.Scalar(DType::kInt64, size_ - 1));
    Value go_on = And(Greater(latest, kNoCandidate), Less(next[kCount], suppression_.room));
    if (suppression_.go_on) {
      const Kept so_far = {{}, {}, Values(next.begin() + kMarks, next.end()), next[kCount]};
      go_on = And(go_on, suppression_.go_on(so_far, latest));
    }
    next.insert(next.begin(), go_on);
    return next;
  }

  bool IsCapped() const {
    const Dim boxes = candidates_.keys.dim(1);
    return candidates_.per_class >= 0 && (!boxes.known() || candidates_.per_class < boxes.number());
  }

  Value WithoutFullClasses(const Value& keys, const Value& taken) const {
    const Value open = g.Scalar(keys.dtype(), -kNoCandidate);
    const Value ceiling = Where(Less(taken, candidates_.per_class), open, kNoCandidate);
    return Reshape(Minimum(Reshape(keys, keys_.dims()), Unsqueeze(ceiling, {1})), {-1});
  }

  Value BoxesOf(const Kept& at) const {
    const Dim last = candidates_.keys.dim(1) - 1;
    return candidates_.boxes_of(at.label, last.known() ? at.position : Minimum(at.position, last));
  }

  Values OverEarlier(const Values& state, const Value& labels, const Values& start,
                     const Block::Step& step) const {
    if (Product(keys_.dims()).Is(size_)) return start;
    const auto add = [&](const Value& number, const Values& so_far) {
      const Value rows = Iota(g, size_, DType::kInt32) + Cast(number, DType::kInt32) * size_;
      const Kept at = Located(Gather(state[kPlaces], rows), {}, {});
      Rivals rivals = {
          BoxesOf(at), And(SameClass(labels, at.label), Less(rows, state[kCount])), {}};
      for (size_t i = kMarks; i < state.size(); ++i) rivals.marks.push_back(Gather(state[i], rows));
      Values next = step(rivals, so_far);
      next.insert(next.begin(), g.Scalar(DType::kBool, 1));
      return next;
    };
    return g.Loop(Cast((state[kCount] + (size_ - 1)) / size_, DType::kInt64), {}, start, add);
  }

  Graph& g;
  const Candidates& candidates_;
  const Suppression& suppression_;
  int64_t size_;  // Of a block.
  Value keys_;
  Dim length_ = 0;  // Of the lists that the loop carries.
};

}  // namespace

Dim Candidates::Most() const {
  return keys.dim(0) * (per_class < 0 ? keys.dim(1) : Min(keys.dim(1), per_class));
}

Kept KeepInRankedBlocks(const Candidates& candidates, const Suppression& suppression) {
  return Ranking(candidates, suppression).Run();
}

}  // namespace p2o
