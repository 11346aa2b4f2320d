#include "nn/attempt.h"
#include "nn/fused.h"
#include "nn/image.h"

namespace p2o {
namespace {

class RotaryEmbedding final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    RequireRank(q_, 4);
    Value positions = OptionalInput("position_ids");
    if (!positions) positions = Unsqueeze(Iota(g, q_.dim(time_major_ ? 0 : 1)), {0});
    positions = Unsqueeze(time_major_ ? Transpose(positions, {1, 0}) : positions, {2});
    const Value sines = Wave("sin", "Sin", positions), cosines = Wave("cos", "Cos", positions);
    for (const std::string name : {"q", "k", "v"}) {
      const Value x = OptionalInput(name);
      if (!x) continue;
      const Value whole = Attempt(g, "RotaryEmbedding", [&] { return Native(x, sines, cosines); });
      Output("out_" + name, whole ? whole : Rotated(x, sines, cosines));
    }
  }

 private:
  Value Wave(const char* table, const char* type, const Value& positions) const {
    if (has_tables_)
      return Gather(Reshape(Cast(Input(table), q_.dtype()), {-1, width_}), positions);
    Floats rates;
    for (int64_t i = 0; i < width_; ++i) rates.push_back(std::pow(base_, (i / 2) * -2.0 / width_));
    const Value angles = Unsqueeze(Cast(positions, DType::kFloat32), {3}) *
                         g.Constant(DType::kFloat32, {width_}, rates);
    return Cast(g.Op(type, {angles}), q_.dtype());
  }

  // Narrower tables leave the last elements of each head as they are.
  Value Rotated(const Value& x, const Value& sines, const Value& cosines) const {
    if (!x.dim(3).Is(width_)) {
      const Value front = Rotated(Gather(x, Iota(g, width_), 3), sines, cosines);
      return Concat({front, Slice(x, 3, width_, INT64_MAX)}, 3);
    }
    Ints partners;
    Floats signs;
    for (int64_t i = 0; i < width_; ++i) {
      partners.push_back(Partner(i));
      signs.push_back(partners.back() > i ? -1 : 1);
    }
    const Values halves = by_neighbours_ ? Values() : SplitEvenly(x, 3, 2);
    const Value swapped =
        by_neighbours_ ? Gather(x, g.Int64s(partners), 3) : Concat({halves[1], halves[0]}, 3);
    return x * cosines + swapped * (sines * g.Constant(x.dtype(), {width_}, signs));
  }

  Value Native(const Value& x, const Value& sines, const Value& cosines) const {
    Require(x.dtype() == DType::kFloat32 && !Product(x.dims()).Is(0) &&
                (has_tables_ ? IsPaired(Input("sin")) && IsPaired(Input("cos")) : by_neighbours_),
            "RotaryEmbedding turns both elements of a pair by one angle");
    const auto by_pair = [&](const Value& wave) {
      const Value flat = Squeeze(wave, {2});
      return Expand(by_neighbours_ ? Slice(flat, 2, 0, width_, 2) : Slice(flat, 2, 0, width_ / 2),
                    {x.dim(0), x.dim(1), width_ / 2});
    };
    const int64_t heads = x.FixedSize(2, "the number of heads");
    const Value rows = Reshape(x, {x.dim(0), x.dim(1), x.FixedSize(3, "a head's width") * heads});
    const Attributes attributes = {
        {"interleaved", by_neighbours_}, {"num_heads", heads}, {"rotary_embedding_dim", width_}};
    return Reshape(g.Op("RotaryEmbedding", {rows, by_pair(cosines), by_pair(sines)}, attributes),
                   x.dims());
  }

  int64_t Partner(int64_t i) const { return by_neighbours_ ? i ^ 1 : (i + width_ / 2) % width_; }

  bool IsPaired(const Value& table) const {
    const auto known = table.KnownFloats();
    if (!known || known->size() % width_ != 0) return false;
    for (size_t i = 0; i < known->size(); ++i) {
      if ((*known)[i] != (*known)[i - i % width_ + Partner(i % width_)]) return false;
    }
    return true;
  }

  int64_t ReadWidth() const {
    const Value& source = has_tables_ && Input("sin").dim(-1).known() ? Input("sin") : q_;
    const int64_t width = source.FixedSize(-1, "the width of a head");
    Require(width > 0 && width % 2 == 0 && width <= 1 << 16, "the width of a head is not valid");
    return width;
  }

  const Value q_ = Input("q");
  const bool has_tables_ = OptionalInput("sin") && OptionalInput("cos");
  const int64_t width_ = ReadWidth();
  // Paddle's name for this is the opposite of the usual one.
  const bool by_neighbours_ = Attr<bool>("use_neox_rotary_style");
  const bool time_major_ = Attr<bool>("time_major", false);
  const double base_ = Attr<double>("rotary_emb_base", 10000);
};
P2O_MAPPER(RotaryEmbedding,
           Signature({"fused_rotary_position_embedding"},
                     {"q", "k", "v", "sin", "cos", "position_ids"}, {"out_q", "out_k", "out_v"},
                     ByFormula("a head's width must be known; a table of unknown width has that"))
               .InFloat32());

// What fuse_rotary_embedding writes: x * cos + concat(-back, front) * sin, where both halves of
// each wave are equal. The waves are the same for all heads, which are on axis 1 or 2.
class RotateHalves final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x"), cosines = Raised(Input("cos")), sines = Raised(Input("sin"));
    const int64_t axis = cosines.dim(1).Is(1) && sines.dim(1).Is(1) ? 1 : 2;
    Require(cosines.dim(axis).Is(1) && sines.dim(axis).Is(1), "its heads turn by other angles");
    const int64_t heads = x.FixedSize(axis, "the number of heads");
    const int64_t width = x.FixedSize(3, "a head's width");
    const Dim batch = x.dim(0), length = x.dim(3 - axis);
    Values inputs = {axis == 1 ? x : Reshape(x, {batch, length, heads * width})};
    for (const Value& wave : {cosines, sines}) {
      const Value half = Slice(Squeeze(wave, {axis}), 2, 0, width / 2);
      inputs.push_back(Expand(half, {batch, length, width / 2}));
    }
    if (axis == 1) return Output("out", g.Op("RotaryEmbedding", inputs));
    const Value rows = g.Op("RotaryEmbedding", inputs, {{"num_heads", heads}});
    Output("out", Reshape(rows, {batch, length, heads, width}));
  }

 private:
  static Value Raised(const Value& wave) {
    Require(wave.dtype() == DType::kFloat32 && wave.rank() <= 4, "its angles do not fit");
    return wave.rank() == 4 ? wave : Raised(Unsqueeze(wave, {0}));
  }
};
P2O_MAPPER(RotateHalves, Signature({"fused.rotate_halves"}, {"x", "cos", "sin"}, {"out"}));

}  // namespace
}  // namespace p2o
