#include "tensor/indexing.h"

namespace p2o {

Value FromFront(const Value& indices, const Dim& size) {
  const Value wide = Cast(indices, DType::kInt64);
  return wide + Cast(Less(wide, 0), DType::kInt64) * size;
}

Value Take(const Value& x, const Value& indices, int64_t axis) {
  return Gather(x, x.graph().opset() >= 11 ? indices : FromFront(indices, x.dim(axis)), axis);
}

Value TakeOne(const Value& x, const Dim& index, int64_t axis) {
  Graph& g = x.graph();
  if (!index.known()) return Take(x, index.Scalar(g), axis);
  const bool wraps = index.number() < 0 && (g.opset() < 11 || x.dim(axis).known());
  return Gather(x, (wraps ? index + x.dim(axis) : index).Scalar(g), axis);
}

Value AlongAxis(const Value& vector, int64_t axis, int64_t rank) {
  Ints others;
  for (int64_t i = 0; i < rank; ++i) {
    if (i != axis) others.push_back(i);
  }
  return Unsqueeze(vector, others);
}

Values Columns(const Value& x) {
  Values columns;
  const int64_t count = x.FixedSize(-1, "the number of coordinates in an index");
  Require(count <= 64, "an index has more coordinates than a tensor has axes");
  for (int64_t i = 0; i < count; ++i) columns.push_back(TakeOne(x, i, -1));
  return columns;
}

Value FlatPositions(const Value& x, const Values& coordinates) {
  Require(!coordinates.empty(), "an index has no coordinates");
  Value positions;
  int64_t axis = 0;
  for (const Value& coordinate : coordinates) {
    const Dim size = x.dim(axis++);
    positions =
        positions ? positions * size + FromFront(coordinate, size) : FromFront(coordinate, size);
  }
  return positions;
}

Value FlatPositionsAlong(const Value& x, const Value& indices, int64_t axis) {
  Values coordinates;
  for (int64_t i = 0; i < x.rank(); ++i) {
    coordinates.push_back(
        i == x.Axis(axis) ? indices : AlongAxis(Iota(x.graph(), indices.dim(i)), i, x.rank()));
  }
  return FlatPositions(x, coordinates);
}

Value NonZero(const Value& x) { return x.graph().Op("NonZero", {Cast(x, DType::kBool)}); }

}  // namespace p2o
