// Cutting a signal into overlapping frames, and adding them up again.

#include "math/formula.h"

namespace p2o {
namespace {

class Framing : public Mapper {
 public:
  explicit Framing(const MapperContext& context) : Mapper(context) {
    Require(hop_ > 0, "its hop length is not positive");
  }

 protected:
  const Value x_ = Input("x");
  const int64_t hop_ = Attr<int64_t>("hop_length");
  // The axes are [frames, length, ...] at the front, and [..., length, frames] at the back.
  const bool at_front_ = Attr<int64_t>("axis") == 0;
};

P2O_FORMULA(Frame, Framing, Signature({"frame"}, {"x"}, {"out"})) {
  const int64_t length = Attr<int64_t>("frame_length"), axis = at_front_ ? 0 : -1;
  const Value starts = Iota(g, (x_.dim(axis) - length) / hop_ + 1) * hop_, within = Iota(g, length);
  return Gather(x_, at_front_ ? Unsqueeze(starts, {1}) + within : Unsqueeze(within, {1}) + starts,
                axis);
}

// Piece p of frame f belongs at hop f + p. Read with rows that are one hop shorter, the padded
// pieces move by one hop from row to row, and a sum over the rows finishes the work.
P2O_FORMULA(OverlapAdd, Framing, Signature({"overlap_add"}, {"x"}, {"out"}).InFloat32()) {
  const Value x = at_front_ ? MoveAxis(MoveAxis(x_, 1, -1), 0, -1) : x_;
  const Dims leading = Part(x.dims(), 0, -2);
  const Dim length = x.dim(-2), frames = x.dim(-1), batch = Product(leading);
  const Dim pieces = CeilDiv(length, hop_), width = (frames + pieces - 1) * hop_;
  Value y =
      Pad(Reshape(x, {batch, length, frames}), {0, 0, 0}, {0, pieces * hop_ - length, pieces});
  y = Transpose(Reshape(y, {batch, pieces, hop_, frames + pieces}), {0, 1, 3, 2});
  y = Slice(Reshape(y, {batch, pieces * (width + hop_)}), 1, 0, pieces * width);
  y = Reduce("ReduceSum", Reshape(y, {batch, pieces, width}), {1});
  const Dim total = (frames - 1) * hop_ + length;
  y = Reshape(Slice(y, 1, 0, total), Join({leading, {total}}));
  return at_front_ ? MoveAxis(y, -1, 0) : y;
}

}  // namespace
}  // namespace p2o
