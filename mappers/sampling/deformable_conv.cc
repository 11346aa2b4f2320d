#include "core/mapper.h"
#include "sampling/deformable_convolution.h"

namespace p2o {
namespace {

bool MayEqual(const Dim& a, const Dim& b) {
  return !a.known() || !b.known() || a.number() == b.number();
}

void RequireConsistent(const DeformableConvolution& c) {
  Require(c.x.rank() == 4 && c.offset.rank() == 4 && c.filter.rank() == 4 &&
              (!c.mask || c.mask.rank() == 4),
          "its operands are not 4-D");
  Require(c.strides.size() == 2 && c.paddings.size() == 2 && c.dilations.size() == 2,
          "its strides, paddings and dilations are not pairs");
  Require(c.groups >= 1 && c.offset_groups >= 1, "a number of groups is not positive");
  const Dim slots = Dim(c.offset_groups) * c.filter.dim(2) * c.filter.dim(3);
  Require(MayEqual(c.offset.dim(1), slots * 2) && (!c.mask || MayEqual(c.mask.dim(1), slots)),
          "its offsets or mask do not fit its kernel");
  Require(MayEqual(c.x.dim(1), c.filter.dim(1) * c.groups) &&
              MayEqual(c.x.dim(1) % c.offset_groups, 0) && MayEqual(c.filter.dim(0) % c.groups, 0),
          "its channels do not fit its groups");
}

class DeformableConv final : public Mapper {
 public:
  explicit DeformableConv(const MapperContext& context) : Mapper(context) {
    RequireConsistent(conv_);
  }

  void Opset19() override {
    Values inputs = {conv_.x, conv_.filter, conv_.offset};
    if (conv_.mask) inputs.insert(inputs.end(), {Value(), conv_.mask});
    const Ints& pads = conv_.paddings;
    Output("out", g.Op("DeformConv", inputs,
                       {{"strides", conv_.strides},
                        {"pads", Ints{pads[0], pads[1], pads[0], pads[1]}},
                        {"dilations", conv_.dilations},
                        {"group", conv_.groups},
                        {"offset_group", conv_.offset_groups}}));
  }

  void Opset16() override { Output("out", conv_.ByGridSample()); }

  void Opset7() override {
    Output("out", IsEmpty() ? Full(g, conv_.OutputDims(), conv_.x.dtype(), 0) : conv_.ByGather());
  }

  bool Prefers(int rung) const override {
    if (rung != 16) return rung != 19 || g.HasFast("DeformConv");
    return g.HasFast("GridSample") && conv_.x.dtype() == DType::kFloat32 && !IsEmpty() &&
           (g.tuning().in_one_piece || PixelTable(conv_.x, conv_.offset_groups).HasShortRows());
  }

 private:
  bool IsEmpty() const { return conv_.x.dim(0).Is(0); }

  const DeformableConvolution conv_ = {
      Input("x"),
      Input("offset"),
      Input("filter"),
      OptionalInput("mask"),
      Attr<Ints>("strides"),
      Attr<Ints>("paddings"),
      Attr<Ints>("dilations"),
      Attr<int64_t>("groups"),
      Attr<int64_t>("deformable_groups"),
  };
  const Ignored batching_ = Ignore("im2col_step", "tunes memory, not results");
};
P2O_MAPPER(DeformableConv, Signature({"deformable_conv"}, {"x", "offset", "filter", "mask"},
                                     {"out"}, "without DeformConv, the kernel's size must be fixed")
                               .InFloat32());

}  // namespace
}  // namespace p2o
