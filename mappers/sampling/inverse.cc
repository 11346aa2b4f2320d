#include "core/mapper.h"

namespace p2o {
namespace {

constexpr int64_t kLargestSize = 128;  // The graph grows by some twenty nodes per row.

// Gauss-Jordan elimination with partial pivoting, unrolled. Rows are chosen by one-hot columns
// rather than swapped, so each matrix of a batch has its own pivots, and a constant one folds.
class Inverse final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(x_.rank() >= 2, "its input is not a matrix");
    const int64_t size = x_.FixedSize(-1, "the size of the matrix");
    Require(size >= 1 && size <= kLargestSize,
            "it takes matrices of 1 to " + std::to_string(kLargestSize) + " rows");
    Floats identity(size * size);
    for (int64_t i = 0; i < size; ++i) identity[i * size + i] = 1;
    const Value matrices = Reshape(x_, {-1, size, size});
    const Value identities =
        Expand(g.Constant(x_.dtype(), {size, size}, identity), matrices.dims());

    Value rest = Concat({matrices, identities}, 2);
    Value spent = Full(g, {size, 1}, x_.dtype(), 0);
    Values pivots;
    for (int64_t step = 0; step < size; ++step) {
      const Values parts = Split(rest, 2, {1, 2 * size - step - 1});
      const Value &column = parts[0], &others = parts[1];
      const Value pivot = FirstLargest(Abs(column) * (1 - spent) - spent, size);
      const Value pivot_row = SumOfRows(others * pivot) / SumOfRows(column * pivot);
      rest = (others - column * pivot_row) * (1 - pivot) + pivot * pivot_row;
      spent = spent + pivot;
      pivots.push_back(pivot);
    }
    Output("out", Reshape(MatMul(Transpose(Concat(pivots, 2), {0, 2, 1}), rest), x_.dims()));
  }

 private:
  static Value SumOfRows(const Value& x) { return Reduce("ReduceSum", x, {1}, true); }

  // 1 in the first row that has the largest score, 0 in the others.
  Value FirstLargest(const Value& scores, int64_t size) const {
    const auto is_largest = [&](const Value& x) {
      return 1 - Cast(Less(x, Reduce("ReduceMax", x, {1}, true)), x.dtype());
    };
    const Value countdown = static_cast<double>(size) - Iota(g, size, scores.dtype());
    return is_largest(is_largest(scores) * Unsqueeze(countdown, {1}));
  }

  const Value x_ = Input("x");
};
P2O_MAPPER(Inverse, Signature({"inverse"}, {"x"}, {"out"},
                              "matrices of a fixed size up to 128x128; a singular one gives "
                              "infinities or NaN where Paddle raises an error")
                        .InFloat32());

}  // namespace
}  // namespace p2o
