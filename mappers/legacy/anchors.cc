// The detection ops of Paddle 1 that make and clip boxes.

#include "core/mapper.h"
#include "detection/boxes.h"
#include "nn/image.h"

namespace p2o {
namespace {

constexpr size_t kMostPerCell = 1 << 16;

// The same boxes around each cell of a feature map.
class BoxesOfCells : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  // [height, width, 1, 2]
  Value Cells() const { return Unsqueeze(Cast(CellPositions(g, height_, width_), dtype_), {2}); }

  Value Pairs(const Floats& numbers) const {
    return g.Constant(dtype_, {static_cast<int64_t>(numbers.size() / 2), 2}, numbers);
  }

  Value Variances(const Dims& dims) {
    const Floats variances = Attr<Floats>("variances");
    Require(variances.size() == 4, "it must have four variances");
    return Expand(g.Constant(dtype_, {4}, variances), dims);
  }

  const Value features_ = Input("input");
  const DType dtype_ = features_.dtype();
  const Dim height_ = features_.dim(2), width_ = features_.dim(3);
  const double offset_ = Attr<double>("offset");
};

class AnchorGenerator final : public BoxesOfCells {
 public:
  using BoxesOfCells::BoxesOfCells;

  void Opset7() override {
    const Floats sizes = Attr<Floats>("anchor_sizes"), ratios = Attr<Floats>("aspect_ratios");
    const Floats stride = Attr<Floats>("stride");
    const size_t count = sizes.size() * ratios.size();
    Require(stride.size() == 2, "it must have two strides");
    Require(count > 0 && count <= kMostPerCell, "the number of anchors is out of range");
    Floats reaches;
    for (double ratio : ratios) {
      const double base_width = std::round(std::sqrt(Rounded(stride[0] * stride[1] / ratio)));
      const double base_height = std::round(Rounded(base_width * ratio));
      for (double size : sizes) {
        reaches.push_back((size / stride[0] * base_width - 1) / 2);
        reaches.push_back((size / stride[1] * base_height - 1) / 2);
      }
    }
    const Value step = Pairs(stride), centres = Cells() * step + (step - 1) * offset_;
    Output("anchors", Concat({centres - Pairs(reaches), centres + Pairs(reaches)}, 3));
    Output("variances", Variances({height_, width_, static_cast<int64_t>(count), 4}));
  }

 private:
  // To the kernel's dtype, on which the rounding of a half depends.
  double Rounded(double number) const {
    return dtype_ == DType::kFloat64 ? number : static_cast<float>(number);
  }
};
P2O_MAPPER(AnchorGenerator,
           Signature({"anchor_generator"}, {"input"}, {"anchors", "variances"}).InFloat32());

// Each size is placed on a grid of density x density points within the cell.
class DensityPriorBox final : public BoxesOfCells {
 public:
  using BoxesOfCells::BoxesOfCells;

  void Opset7() override {
    const Value image = Input("image");
    const Value extent = Cast(ToTensor(g, {image.dim(3), image.dim(2)}), dtype_);
    const Floats given = {Attr<double>("step_w"), Attr<double>("step_h")};
    const Value step = given[0] == 0 || given[1] == 0
                           ? extent / Cast(ToTensor(g, {width_, height_}), dtype_)
                           : g.Constant(dtype_, {2}, given);
    ListBoxes();
    const Value mean_step = Floor(Reduce("ReduceSum", step, {0}) * 0.5);
    const Value spacing = Floor(mean_step / Pairs(densities_));
    const Value shifts = spacing * (Pairs(places_) + 0.5) - mean_step * 0.5;
    const Value centres = (Cells() + offset_) * step + shifts, reaches = Pairs(reaches_);
    Value boxes =
        Concat({Relu((centres - reaches) / extent), Minimum((centres + reaches) / extent, 1)}, 3);
    if (Attr<bool>("clip")) boxes = Clamp(boxes, 0, 1);
    const auto count = static_cast<int64_t>(places_.size() / 2);
    const Dims dims = Attr<bool>("flatten_to_2d") ? Dims{height_ * width_ * count, 4}
                                                  : Dims{height_, width_, count, 4};
    Output("boxes", Reshape(boxes, dims));
    Output("variances", Variances(dims));
  }

 private:
  void ListBoxes() {
    const Floats sizes = Attr<Floats>("fixed_sizes"), ratios = Attr<Floats>("fixed_ratios");
    const Ints densities = Attr<Ints>("densities");
    Require(!sizes.empty() && !ratios.empty() && sizes.size() == densities.size(),
            "its sizes, ratios and densities do not fit together");
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t density = densities[i];
      Require(density > 0 && density < 256, "a density is out of range");
      for (double ratio : ratios) {
        Require(places_.size() <= kMostPerCell, "the number of boxes is out of range");
        for (int64_t point = 0; point < density * density; ++point) {
          places_.push_back(static_cast<double>(point % density));
          places_.push_back(static_cast<double>(point / density));
          densities_.insert(densities_.end(), 2, static_cast<double>(density));
          reaches_.push_back(sizes[i] * std::sqrt(ratio) / 2);
          reaches_.push_back(sizes[i] / std::sqrt(ratio) / 2);
        }
      }
    }
  }

  Floats places_, densities_, reaches_;  // An (x, y) pair for each box of a cell.
};
P2O_MAPPER(
    DensityPriorBox,
    Signature({"density_prior_box"}, {"input", "image"}, {"boxes", "variances"}).InFloat32());

// Only the LoD says which boxes belong to which image, so the Reshape fails on several images.
class BoxClip final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value boxes = Input("input"), given = Input("im_info");
    RequireRank(given, 2);
    Require(given.shape()[0] <= 1,
            "only LoD sequences tell the boxes of several images apart; fix the batch at 1 with "
            "input_shapes");
    const Value info = Reshape(given, {3});  // Height, width, scale.
    const Value sizes = Gather(info, g.Int64s({1, 0, 1, 0})) / Slice(info, 0, 2, 3);
    const Value last = Cast(Floor(sizes + 0.5) - 1, boxes.dtype());
    const int64_t width = boxes.FixedSize(-1, "the number of coordinates");
    Require(width % 4 == 0, "a box must have four coordinates");
    Output("out", Relu(Minimum(boxes, width == 4 ? last : Tile(last, {width / 4}))));
  }
};
P2O_MAPPER(BoxClip, Signature({"box_clip"}, {"input", "im_info"}, {"out"},
                              "one image; the model fails when it runs on more")
                        .InFloat32());

}  // namespace
}  // namespace p2o
