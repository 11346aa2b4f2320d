#include "core/mapper.h"
#include "detection/boxes.h"

namespace p2o {
namespace {

class BoxCoder final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    RequireShape(priors_, "prior_box", 2, 4);
    Require(variance_.empty() || (variance_.size() == 4 && !variances_),
            "its variance must be either a tensor or four numbers");
    if (code_type_ == "encode_center_size") return Output("out", Encoded());
    Require(code_type_ == "decode_center_size", "code_type " + code_type_ + " is unknown");
    Output("out", Decoded());
  }

 private:
  // Each target against each prior.
  Value Encoded() const {
    RequireShape(targets_, "target_box", 2, 4);
    const Centered prior = ToCentered(priors_, units_);
    // Unlike a prior's, a target's centre is not moved by half a pixel.
    const auto [center, distance] = ToCentered(Unsqueeze(targets_, {1}), Units::kContinuous);
    const Value code = Concat(
        {(center - prior.center) / prior.size, Log(Abs(ToSize(distance, units_) / prior.size))}, 2);
    const Value variances = Variances();
    return variances ? code / variances : code;
  }

  Value Decoded() const {
    RequireShape(targets_, "target_box", 3, 4);
    const auto aligned = [&](const Value& rows) { return Unsqueeze(rows, {axis_ == 0 ? 0 : 1}); };
    const Value variances = Variances();
    const auto [shift, growth] = Halves(variances ? aligned(variances) * targets_ : targets_);
    return Decode(aligned(priors_), shift, growth, units_);
  }

  // A row for each prior, one row for all, or absent.
  Value Variances() const {
    if (variances_) RequireShape(variances_, "prior_box_var", 2, 4);
    return variance_.empty() ? variances_ : g.Constant(priors_.dtype(), {1, 4}, variance_);
  }

  const Value priors_ = Input("prior_box"), targets_ = Input("target_box");
  const Value variances_ = OptionalInput("prior_box_var");
  const std::string code_type_ = Attr<std::string>("code_type");
  const Units units_ = PixelsIf(!Attr<bool>("box_normalized"));
  const int64_t axis_ = Attr<int64_t>("axis");
  const Floats variance_ = Attr<Floats>("variance");
};
P2O_MAPPER(BoxCoder, Signature({"box_coder"}, {"prior_box", "prior_box_var", "target_box"}, {"out"})
                         .InFloat32());

}  // namespace
}  // namespace p2o
