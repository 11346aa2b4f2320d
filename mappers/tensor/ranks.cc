// The ops that pick an element of an axis by its rank, or by how often it occurs.

#include "core/mapper.h"
#include "math/precision.h"
#include "math/reduction.h"
#include "math/scanning.h"
#include "tensor/sorting.h"

namespace p2o {
namespace {

constexpr char kLimits[] =
    "of equal elements, the index may be another's than in Paddle; below opset 11 only float32, "
    "and below 10 an axis of known length";

class Ranking : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  // The operand with `axes` merged into its last axis.
  Value Rows(const Ints& axes) {
    Ints order;
    Dims kept;
    Dim length = 1;
    for (int64_t axis : AxesFrom(0, x_)) {
      const bool goes = std::count(axes.begin(), axes.end(), axis) > 0;
      if (goes) length = length * x_.dim(axis);
      if (!goes) order.push_back(axis), kept.push_back(x_.dim(axis));
      if (!goes || keep_dims_) result_dims_.push_back(goes ? 1 : x_.dim(axis));
    }
    order.insert(order.end(), axes.begin(), axes.end());
    return Reshape(Transpose(x_, order), Join({kept, {length}}));
  }

  Value RowsOf(const char* attribute) { return Rows(ReducedAxes(x_, {Attr<int64_t>(attribute)})); }

  // From tensors whose last axis has one entry.
  void Deliver(const Value& picked, const Value& indices) {
    Output("out", Reshape(picked, result_dims_));
    if (indices) Output("indices", Reshape(indices, result_dims_));
  }

  static Values Sorted(const Value& rows) { return FirstInOrder(rows, rows.dim(-1), -1, false); }

  Value FirstLargest(const Value& rows) const {
    return g.Op("ArgMax", {Cast(rows, DType::kFloat32)}, {{"axis", rows.Axis(-1)}});
  }

  const Value x_ = Input("x");

 private:
  const bool keep_dims_ = Attr<bool>("keepdim");
  Dims result_dims_;
};

Signature Picking(Names ops, const std::string& more) {
  return Signature(std::move(ops), {"x"}, {"out", "indices"}, more + kLimits).InFloat32();
}

class KthValue final : public Ranking {
 public:
  using Ranking::Ranking;

  void Opset7() override {
    const int64_t k = Attr<int64_t>("k");
    const Values first = FirstInOrder(RowsOf("axis"), k, -1, false);
    Deliver(Slice(first[0], -1, k - 1, k), Slice(first[1], -1, k - 1, k));
  }
};
P2O_MAPPER(KthValue, Picking({"kthvalue"}, "no NaN; "));

class ExtremeWithIndex final : public Ranking {
 public:
  using Ranking::Ranking;

  void Opset7() override {
    const Value rows = Rows(ReducedAxes(x_, {Attr<int64_t>("dim")}, Attr<bool>("flatten")));
    const Values first = FirstInOrder(rows, 1, -1, op_name() == "max_with_index");
    Deliver(first[0], first[1]);
  }
};
P2O_MAPPER(ExtremeWithIndex,
           Picking({"max_with_index", "min_with_index"},
                   "checked against a formula, since Paddle has no CPU kernel; no NaN; "));

class Median final : public Ranking {
 public:
  using Ranking::Ranking;

  void Opset7() override {
    const bool averages = Attr<std::string>("mode") == "avg";
    const Value rows = Rows(ReducedAxes(x_, Attr<Ints>("axis")));
    const bool is_float = IsFloat(rows.dtype());
    const Value is_number = Equal(rows, rows);
    const Values sorted = Sorted(is_float ? Where(is_number, rows, kInfinity) : rows);
    const Value count =
        Cast(Reduce("ReduceSum", Cast(is_number, DType::kInt32), {-1}, true), DType::kInt64);
    const Value lower = (count - 1) / 2;
    Value out = TakeAlong(sorted[0], lower, -1), index = TakeAlong(sorted[1], lower, -1);
    if (averages) {
      const Value upper = TakeAlong(sorted[0], count / 2, -1);
      out = Where(Equal(lower, count / 2), out, (out + upper) / 2);
    }
    if (is_float) {
      const bool skips = op_name() == "nanmedian";
      const Value exists = skips ? Greater(count, 0) : Equal(count, rows.dim(-1));
      out = Where(exists, out, std::nan(""));
      index = Where(exists, index, skips ? Operand(-1) : FirstLargest(Not(is_number)));
    }
    Deliver(out, averages ? Value() : index);
  }
};
P2O_MAPPER(Median, Picking({"median", "nanmedian"}, "no empty axis; "));

// The smallest of the most frequent elements, and where it last occurs.
class Mode final : public Ranking {
 public:
  using Ranking::Ranking;

  void Opset7() override {
    const Values sorted = Sorted(RowsOf("axis"));
    const Value own = Iota(g, sorted[0].dim(-1));
    const Value is_new = Not(Equal(sorted[0], Gather(sorted[0], Maximum(own - 1, 0), -1)));
    const auto later = [](const Values& a, const Values& b) { return Values{Maximum(a[0], b[0])}; };
    const Value run_start = Scan({Cast(is_new, DType::kInt64) * own}, -1, later)[0];
    const Value end = FirstLargest(own - run_start);
    Deliver(TakeAlong(sorted[0], end, -1), TakeAlong(sorted[1], end, -1));
  }
};
P2O_MAPPER(Mode, Picking({"mode"}, "no NaN; an axis of unknown length needs Loop; "));

}  // namespace
}  // namespace p2o
