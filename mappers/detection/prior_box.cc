#include "core/mapper.h"
#include "detection/boxes.h"

namespace p2o {
namespace {

class PriorBox final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    RequireShape(features_, "input", 4);
    RequireShape(image_, "image", 4);
    Require(variances_.size() == 4, "it must have four variances");
    const DType dtype = features_.dtype();
    const Dim height = features_.dim(2), width = features_.dim(3);
    const Value extent = Cast(ToTensor(g, {image_.dim(3), image_.dim(2)}), dtype);
    const Value step = step_[0] == 0 || step_[1] == 0
                           ? extent / Cast(ToTensor(g, {width, height}), dtype)
                           : g.Constant(dtype, {2}, step_);
    const Value cells = Unsqueeze(Cast(CellPositions(g, height, width), dtype), {2});
    const Floats sizes = Sizes();
    const auto count = static_cast<int64_t>(sizes.size() / 2);
    const Centered priors = {(cells + offset_) * step, g.Constant(dtype, {count, 2}, sizes)};
    const Value boxes = ToCorners(priors, Units::kContinuous) / Concat({extent, extent}, 0);
    Output("boxes", clip_ ? Clamp(boxes, 0, 1) : boxes);
    Output("variances", Expand(g.Constant(dtype, {4}, variances_), {height, width, count, 4}));
  }

 private:
  static constexpr size_t kMostPerList = 1024;

  // 1 first, and then each new ratio, with its inverse if `flip` is set.
  std::vector<float> DistinctRatios() const {
    std::vector<float> distinct = {1};
    for (double given : ratios_) {
      const auto ratio = static_cast<float>(given);
      const auto is_same = [&](float other) { return std::abs(ratio - other) < 1e-6F; };
      if (std::any_of(distinct.begin(), distinct.end(), is_same)) continue;
      distinct.push_back(ratio);
      if (flip_) distinct.push_back(1 / ratio);
    }
    return distinct;
  }

  // The width and height of each of a cell's boxes.
  Floats Sizes() const {
    Require(!min_sizes_.empty() && std::max(min_sizes_.size(), ratios_.size()) <= kMostPerList,
            "the number of min_sizes or aspect_ratios is out of range");
    Require(max_sizes_.empty() || max_sizes_.size() == min_sizes_.size(),
            "max_sizes and min_sizes differ in length");
    const std::vector<float> ratios = DistinctRatios();
    Floats all;
    for (size_t i = 0; i < min_sizes_.size(); ++i) {
      Floats sizes;
      for (double ratio : ratios) {
        sizes.push_back(min_sizes_[i] * std::sqrt(ratio));
        sizes.push_back(min_sizes_[i] / std::sqrt(ratio));
      }
      if (!max_sizes_.empty()) {
        const double side =
            std::sqrt(static_cast<double>(static_cast<float>(min_sizes_[i] * max_sizes_[i])));
        sizes.insert(squares_first_ ? sizes.begin() + 2 : sizes.end(), 2, side);
      }
      all.insert(all.end(), sizes.begin(), sizes.end());
    }
    return all;
  }

  const Value features_ = Input("input"), image_ = Input("image");
  const Floats min_sizes_ = Attr<Floats>("min_sizes"), max_sizes_ = Attr<Floats>("max_sizes");
  const Floats ratios_ = Attr<Floats>("aspect_ratios"), variances_ = Attr<Floats>("variances");
  const bool flip_ = Attr<bool>("flip"), clip_ = Attr<bool>("clip");
  const Floats step_ = {Attr<double>("step_w"), Attr<double>("step_h")};
  const double offset_ = Attr<double>("offset");
  const bool squares_first_ = Attr<bool>("min_max_aspect_ratios_order");
};
P2O_MAPPER(PriorBox,
           Signature({"prior_box"}, {"input", "image"}, {"boxes", "variances"}).InFloat32());

}  // namespace
}  // namespace p2o
