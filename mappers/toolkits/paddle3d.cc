// The custom ops of Paddle3D, which are known ops under other names.

#include "core/delegate.h"
#include "core/mapper.h"
#include "nn/fused.h"

namespace p2o {
namespace {

class DeformableAttention final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Ignore("im2col_step", "tunes memory, not results");
    Values operands;
    for (const char* name : {"value", "sampling_locations", "attention_weights", "spatial_shapes",
                             "level_start_index"}) {
      operands.push_back(Input(name));
    }
    // Another library of this name has the levels before the locations, as PaddleDetection does.
    if (operands[1].rank() == 6) std::rotate(&operands[1], &operands[3], operands.data() + 5);
    Output("out", Delegate(g, "ms_deformable_attn", operands));
  }
};
P2O_MAPPER(DeformableAttention, Signature({"ms_deform_attn"},
                                          {"value", "sampling_locations", "attention_weights",
                                           "spatial_shapes", "level_start_index"},
                                          {"out"}, ByFormula("the value must be finite"))
                                    .InFloat32());

class GridSample3d final : public Mapper {
 public:
  using Mapper::Mapper;

  // The kernel takes any name that it does not know for the default.
  void Opset7() override {
    const bool nearest = Attr<std::string>("mode") == "nearest";
    auto padding = Attr<std::string>("padding_mode");
    if (padding != "border" && padding != "reflection") padding = "zeros";
    Output("out", Delegate(g, "grid_sample", {Input("x"), Input("grid")},
                           {{"mode", std::string(nearest ? "nearest" : "bilinear")},
                            {"padding_mode", padding},
                            {"halves_away_from_zero", true},
                            {"align_corners", Attr<bool>("align_corners")}}));
  }
};
P2O_MAPPER(GridSample3d,
           Signature({"grid_sample_3d"}, {"x", "grid"}, {"out"}, ByFormula()).InFloat32());

}  // namespace
}  // namespace p2o
