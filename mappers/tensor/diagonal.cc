// Reading and writing the diagonals of matrices.

#include "math/formula.h"
#include "math/precision.h"
#include "math/reduction.h"

namespace p2o {
namespace {

// The order of axes that puts these two last.
Ints MatrixLast(const Value& x, int64_t rows, int64_t columns) {
  rows = x.Axis(rows), columns = x.Axis(columns);
  Require(rows != columns, "its two axes are the same");
  Ints order;
  for (int64_t axis : AxesFrom(0, x)) {
    if (axis != rows && axis != columns) order.push_back(axis);
  }
  order.insert(order.end(), {rows, columns});
  return order;
}

Value Untransposed(const Value& x, const Ints& order) {
  Ints back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
  return Transpose(x, back);
}

class Diagonals : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  Value Read(int64_t row_axis, int64_t column_axis) const {
    const Value x = Transpose(x_, MatrixLast(x_, row_axis, column_axis));
    const Dim rows = x.dim(-2), columns = x.dim(-1);
    const Dim count = Max(Min(rows - first_row_, columns - first_column_), 0);
    const Value at = Iota(g, count) * (columns + 1) + (columns * first_row_ + first_column_);
    return Gather(Reshape(x, Join({Part(x.dims(), 0, -2), {rows * columns}})), at, -1);
  }

  // A matrix with `diagonal`'s last axis on the diagonal, and `others` elsewhere.
  Value Written(const Value& diagonal, const Dim& rows, const Dim& columns,
                const Operand& others) const {
    const Value row = Unsqueeze(Iota(g, rows), {1});
    Dims spare(diagonal.rank(), 0);
    spare.back() = 1;  // For the rows that the diagonal misses.
    const Value by_row = Gather(Pad(diagonal, Dims(diagonal.rank(), 0), spare),
                                Clamp(row - first_row_, 0, diagonal.dim(-1)), -1);
    return Where(Equal(Iota(g, columns) - row, offset_), by_row, others);
  }

  Value Square(double fill) const {
    const Dim size = x_.dim(-1) + first_row_ + first_column_;
    return Written(x_, size, size, fill);
  }

  const Value x_ = Input("x");
  const int64_t offset_ = Attr<int64_t>("offset");
  const Dim first_row_ = Max(0 - Dim(offset_), 0), first_column_ = Max(offset_, 0);
};

P2O_FORMULA(Diagonal, Diagonals, Signature({"diagonal"}, {"x"}, {"out"})) {
  return Read(Attr<int64_t>("axis1"), Attr<int64_t>("axis2"));
}

P2O_FORMULA(Trace, Diagonals, Signature({"trace"}, {"x"}, {"out"}).InFloat32()) {
  return Reduce("ReduceSum", Read(Attr<int64_t>("axis1"), Attr<int64_t>("axis2")), {-1});
}

P2O_FORMULA(Diag, Diagonals, Signature({"diag"}, {"x"}, {"out"})) {
  const double fill = Attr<double>("padding_value");
  Require(x_.rank() == 1 || x_.rank() == 2, "its operand is neither a vector nor a matrix");
  return x_.rank() == 2 ? Read(0, 1) : Square(fill);
}

P2O_FORMULA(DiagEmbed, Diagonals, Signature({"diag_embed"}, {"x"}, {"out"})) {
  const Value out = Square(0);
  return Untransposed(out, MatrixLast(out, Attr<int64_t>("dim1"), Attr<int64_t>("dim2")));
}

P2O_FORMULA(FillDiagonal, Diagonals, Signature({"fill_diagonal_tensor"}, {"x", "y"}, {"out"})) {
  const Ints order = MatrixLast(x_, Attr<int64_t>("dim1"), Attr<int64_t>("dim2"));
  const Value x = Transpose(x_, order), y = Input("y");
  // Paddle's own wrapper gives a lone diagonal a batch axis.
  const Value diagonal = Reshape(y, Join({Part(x.dims(), 0, -2), {y.dim(-1)}}));
  return Untransposed(Written(diagonal, x.dim(-2), x.dim(-1), x), order);
}

P2O_FORMULA(TriangleIndices, Mapper, Signature({"tril_indices", "triu_indices"}, {}, {"out"})) {
  const bool lower = op_name() == "tril_indices";
  const int64_t rows = Attr<int64_t>(lower ? "rows" : "row"), offset = Attr<int64_t>("offset");
  const int64_t columns = Attr<int64_t>(lower ? "cols" : "col");
  Require(rows >= 0 && rows <= (1 << 24) / std::max<int64_t>(columns, 1), "it is too large");
  Ints first, second;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (lower ? column - row > offset : column - row < offset) continue;
      first.push_back(row), second.push_back(column);
    }
  }
  return Cast(Stack({g.Int64s(first), g.Int64s(second)}, 0),
              ParseDType(Attr<std::string>("dtype")));
}

}  // namespace
}  // namespace p2o
