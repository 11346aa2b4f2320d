// The rearranging ops of Paddle 1.

#include "math/formula.h"
#include "nn/image.h"

namespace p2o {
namespace {

P2O_FORMULA(FlattenToMatrix, Mapper,
            Signature({"flatten_to_matrix"}, {"x"}, {"out"}, "the legacy flatten and flatten2")) {
  const Value x = Input("x");
  const int64_t axis = Attr<int64_t>("axis");
  Require(axis >= 0 && axis <= x.rank(), "its axis is out of range");
  return Reshape(x, {Product(Part(x.dims(), 0, axis)), Product(Part(x.dims(), axis))});
}

P2O_FORMULA(TileAs, Mapper, Signature({"tile_as"}, {"x", "y"}, {"out"}, "the legacy expand_as")) {
  const Value x = Input("x"), model = Input("y");
  RequireRank(model, x.rank());
  Dims repeats;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Require(!x.dim(axis).Is(0), "its operand is empty");
    repeats.push_back(model.dim(axis) / x.dim(axis));
  }
  return Tile(x, repeats);
}

// A size of -1 takes the rest of the axis.
P2O_FORMULA(Crop, Mapper, Signature({"crop"}, {"x", "shape", "offsets"}, {"out"})) {
  Value part = Input("x");
  const Dims sizes = InputDims("shape"), whole = part.dims();
  Dims offsets = InputDims("offsets");
  if (offsets.empty()) offsets = Dims(whole.size(), 0);
  Require(sizes.size() == whole.size() && offsets.size() == whole.size(),
          "its shape or offsets do not fit the rank");
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const Dim &first = offsets[axis], &size = sizes[axis];
    if (first.Is(0) && size.Is(-1)) continue;
    const Dim is_open = 0 - Min(size, 0);
    const Dim length = is_open.Is(0) ? size : size + is_open * (whole[axis] + 1);
    part = Slice(part, axis, first, first + length);
  }
  return part;
}

// Darknet's "reorg", and not ONNX's SpaceToDepth: it moves depth to space, and then reads the
// result's memory with the shape that the name promises.
P2O_FORMULA(Reorg, Mapper, Signature({"space_to_depth"}, {"x"}, {"out"})) {
  const Value x = Input("x");
  const int64_t r = Attr<int64_t>("blocksize");
  RequireRank(x, 4);
  Require(r > 0 && r < (1 << 15), "blocksize is out of range");
  const Dim n = x.dim(0), c = x.dim(1), h = x.dim(2), w = x.dim(3);
  const Value moved = Transpose(Reshape(x, {n, r, r, c / (r * r), h, w}), {0, 3, 4, 1, 5, 2});
  return Reshape(moved, {n, c * (r * r), h / r, w / r});
}

}  // namespace
}  // namespace p2o
