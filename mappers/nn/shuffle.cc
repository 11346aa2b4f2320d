#include "core/mapper.h"
#include "nn/image.h"

namespace p2o {
namespace {

class Shuffle : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  int64_t Factor(const std::string& name) {
    RequireRank(x_, 4);
    const int64_t factor = Attr<int64_t>(name);
    Require(factor >= 1 && factor < (1 << 24), name + " is out of range");
    return factor;
  }

  // Views the channels-first input with the sizes `split`, permutes it, and merges axes again.
  void Rearrange(const Dims& split, const Ints& order, const Dims& merged) {
    Output("out", order_.FromOnnx(Reshape(Transpose(Reshape(x_, split), order), merged)));
  }

  const ChannelOrder order_{Attr<std::string>("data_format", "NCHW")};
  const Value x_ = order_.ToOnnx(Input("x"));
  const Dim n_ = x_.dim(0), c_ = x_.dim(1), h_ = x_.dim(2), w_ = x_.dim(3);
};

class PixelShuffle final : public Shuffle {
 public:
  using Shuffle::Shuffle;

  void Opset11() override {
    const Value out = g.Op("DepthToSpace", {x_}, {{"blocksize", r_}, {"mode", "CRD"}});
    Output("out", order_.FromOnnx(out));
  }

  void Opset7() override {
    const Dim c = c_ / (r_ * r_);
    Rearrange({n_, c, r_, r_, h_, w_}, {0, 1, 4, 2, 5, 3}, {n_, c, h_ * r_, w_ * r_});
  }

 private:
  const int64_t r_ = Factor("upscale_factor");
};
P2O_MAPPER(PixelShuffle, Signature({"pixel_shuffle"}, {"x"}, {"out"}));

class PixelUnshuffle final : public Shuffle {
 public:
  using Shuffle::Shuffle;

  void Opset7() override {
    const int64_t r = Factor("downscale_factor");
    const Dim h = h_ / r, w = w_ / r;
    Rearrange({n_, c_, h, r, w, r}, {0, 1, 3, 5, 2, 4}, {n_, c_ * (r * r), h, w});
  }
};
P2O_MAPPER(PixelUnshuffle, Signature({"pixel_unshuffle"}, {"x"}, {"out"}));

class ChannelShuffle final : public Shuffle {
 public:
  using Shuffle::Shuffle;

  void Opset7() override {
    const int64_t groups = Factor(op_name() == "channel_shuffle" ? "groups" : "group");
    Rearrange({n_, groups, c_ / groups, h_, w_}, {0, 2, 1, 3, 4}, {n_, c_, h_, w_});
  }
};
P2O_MAPPER(ChannelShuffle, Signature({"channel_shuffle", "shuffle_channel"}, {"x"}, {"out"}));

class TemporalShift final : public Shuffle {
 public:
  using Shuffle::Shuffle;

  // The first share of the channels comes from the frame before, the second from the frame after.
  void Opset7() override {
    const int64_t frames = Factor("seg_num");
    const auto channels = static_cast<float>(x_.FixedSize(1, "the number of channels"));
    const double ratio = Attr<double>("shift_ratio");
    Require(ratio >= 0 && ratio <= 0.5, "shift_ratio is out of range");
    const auto first = static_cast<int64_t>(channels * static_cast<float>(ratio));
    const auto second = static_cast<int64_t>(channels * 2 * static_cast<float>(ratio));
    const Value clips = Reshape(x_, {n_ / frames, frames, c_, h_, w_});
    const Value padded = Pad(clips, {0, 1, 0, 0, 0}, {0, 1, 0, 0, 0});
    const auto part = [&](int64_t frame, const Dim& begin, const Dim& end) {
      return Slice(Slice(padded, 2, begin, end), 1, frame, frame + frames);
    };
    const Value shifted =
        Concat({part(0, 0, first), part(2, first, second), part(1, second, c_)}, 2);
    Output("out", order_.FromOnnx(Reshape(shifted, {n_, c_, h_, w_})));
  }
};
P2O_MAPPER(TemporalShift,
           Signature({"temporal_shift"}, {"x"}, {"out"}, "the number of channels must be known"));

}  // namespace
}  // namespace p2o
