// Determinants, linear systems and powers of small matrices.

#include "core/delegate.h"
#include "math/formula.h"
#include "tensor/assumption.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

constexpr int64_t kLargestSize = 128;  // The graph grows with each row.
constexpr char kSmall[] = "matrices of a fixed size up to 128x128";
constexpr char kByInverse[] =
    "matrices of a fixed size up to 128x128, by way of the inverse, which loses more digits than "
    "Paddle if one is nearly singular; a singular one gives infinities or NaN";

int64_t SizeOf(const Value& matrix) {
  Require(matrix.rank() >= 2, "its input is not a matrix");
  const int64_t size = matrix.FixedSize(-1, "the size of the matrix");
  Require(size >= 1 && size <= kLargestSize, std::string("it takes ") + kSmall);
  return size;
}

Value Transposed(const Value& matrix) { return MoveAxis(matrix, -1, -2); }
Value Inverse(const Value& matrix) { return Delegate(matrix.graph(), "inverse", {matrix}); }

// Each element's column less its row.
Value Diagonals(const Value& matrix) {
  const Value own = Iota(matrix.graph(), matrix.dim(-1));
  return own - Unsqueeze(own, {1});
}

Value Triangle(const Value& matrix, bool upper) {
  return Where(upper ? Greater(Diagonals(matrix), -1) : Less(Diagonals(matrix), 1), matrix, 0);
}

// The first row or column, and the others.
Values FirstAndRest(const Value& matrix, int64_t axis) {
  return Split(matrix, axis, {1, matrix.dim(axis) - 1});
}

// Numbers whose product is the determinant, along the last axis: the pivots of Gaussian
// elimination, negated where rows were swapped.
Value Pivots(Value matrix) {
  Graph& g = matrix.graph();
  Values pivots;
  for (int64_t size = SizeOf(matrix); size > 1; --size) {
    const Value sizes = Abs(FirstAndRest(matrix, -1)[0]);
    const Value best = g.Op("ArgMax", {Cast(sizes, DType::kFloat32)}, {{"axis", sizes.Axis(-2)}});
    const Value is_best = Equal(Unsqueeze(Iota(g, size), {1}), best);
    const Values top = FirstAndRest(Reduce("ReduceSum", Where(is_best, matrix, 0), {-2}, true), -1);
    const Value swapped = Where(is_best, FirstAndRest(matrix, -2)[0], matrix);
    const Values below = FirstAndRest(FirstAndRest(swapped, -2)[1], -1);
    matrix = below[1] - below[0] / Where(Not(Equal(top[0], 0)), top[0], 1) * top[1];
    pivots.push_back(Where(Equal(best, 0), top[0], -top[0]));
  }
  pivots.push_back(matrix);
  return Squeeze(Concat(pivots, -1), {-2});
}

P2O_FORMULA(Determinant, Mapper, Signature({"det"}, {"x"}, {"out"}, kSmall).InFloat32()) {
  return Reduce("ReduceProd", Pivots(Input("x")), {-1});
}

class LogDeterminant final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value pivots = Pivots(Input("x"));
    const Value sign = Reduce("ReduceProd", Delegate(g, "sign", {pivots}), {-1});
    const Value logarithm = Reduce("ReduceSum", Log(Abs(pivots)), {-1});
    Output("out", op_name() == "slogdet" ? Stack({sign, logarithm}, 0) : sign);
    Output("logdet", logarithm);
  }
};
P2O_MAPPER(LogDeterminant,
           Signature({"slogdet", "slogdet_v2"}, {"x"}, {"out", "logdet"},
                     std::string(kSmall) + "; finite also where Paddle's determinant overflows")
               .InFloat32());

P2O_FORMULA(Cholesky, Mapper,
            Signature({"cholesky"}, {"x"}, {"out"},
                      std::string(kSmall) + "; one that is not positive definite gives NaN")
                .InFloat32()) {
  const bool upper = Attr<bool>("upper");
  Value rest = upper ? Transposed(Input("x")) : Input("x");  // Only one triangle is read.
  Values columns;
  for (int64_t i = 0, size = SizeOf(rest); i < size; ++i) {
    const Value given = Slice(rest, -1, i, i + 1);
    const Value is_below = Unsqueeze(Greater(Iota(g, size), i - 1), {1});
    columns.push_back(Where(is_below, given / Sqrt(Slice(given, -2, i, i + 1)), 0));
    rest = rest - columns.back() * Transposed(columns.back());
  }
  return upper ? Transposed(Concat(columns, -1)) : Concat(columns, -1);
}

Signature Solving(const char* op, const std::string& more_limits = "") {
  return Signature({op}, {"x", "y"}, {"out"}, kByInverse + more_limits).InFloat32();
}

P2O_FORMULA(Solve, Mapper,
            Solving("solve",
                    "; a right side that may be one vector per matrix must be that, or the model "
                    "fails when it runs")) {
  const Value x = Input("x");
  Value y = Input("y");
  if (y.rank() > 1) {
    // Paddle reads y as a batch of vectors if it has the shape of x without the last axis.
    if (y.rank() != x.rank() - 1) return MatMul(Inverse(x), y);
    Dim misfit = 0;
    for (int64_t axis = 0; axis < y.rank(); ++axis) {
      const Dim distance = Distance(x.dim(axis), y.dim(axis));
      if (distance.known() && !distance.Is(0)) return MatMul(Inverse(x), y);
      misfit = misfit + distance;
    }
    y = Assuming(y, misfit, "its right side is not one vector per matrix");
  }
  return Squeeze(MatMul(Inverse(x), Unsqueeze(y, {-1})), {-1});
}

P2O_FORMULA(TriangularSolve, Mapper, Solving("triangular_solve")) {
  Value x = Triangle(Input("x"), Attr<bool>("upper"));
  if (Attr<bool>("unitriangular")) x = Where(Not(Equal(Diagonals(x), 0)), x, 1);
  return MatMul(Inverse(Attr<bool>("transpose") ? Transposed(x) : x), Input("y"));
}

P2O_FORMULA(CholeskySolve, Mapper, Solving("cholesky_solve")) {
  const bool upper = Attr<bool>("upper");
  const Value inverse = Inverse(Triangle(upper ? Transposed(Input("y")) : Input("y"), false));
  return MatMul(Transposed(inverse), MatMul(inverse, Input("x")));
}

P2O_FORMULA(MatrixPower, Mapper,
            Signature({"matrix_power"}, {"x"}, {"out"}, "a negative power has inverse's limits")
                .InFloat32()) {
  const Value x = Input("x");
  const int64_t exponent = Attr<int64_t>("n");
  Value power, square = exponent < 0 ? Inverse(x) : x;
  for (int64_t bits = exponent; bits != 0; bits /= 2) {
    if (bits % 2) power = power ? MatMul(power, square) : square;
    square = MatMul(square, square);
  }
  return power ? power : Expand(Cast(Equal(Diagonals(x), 0), x.dtype()), x.dims());
}

}  // namespace
}  // namespace p2o
