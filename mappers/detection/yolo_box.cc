#include "core/mapper.h"
#include "detection/boxes.h"

namespace p2o {
namespace {

// Sigmoid kernels are only accurate in absolute terms, and a root would magnify their error.
Value PreciseSigmoid(const Value& x) { return 1 / (Exp(-x) + 1); }

class YoloBox final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    RequireShape(x_, "x", 4);
    RequireShape(image_sizes_, "img_size", 2, 2);
    Require(count_ > 0 && anchors_.size() % 2 == 0, "anchors must be pairs of width and height");
    Require(classes_ > 0 && classes_ <= INT32_MAX, "class_num is out of range");
    const int64_t extra = iou_aware_ ? count_ : 0, channels = x_.shape()[1];
    Require(channels == Value::kUnknownSize || channels == extra + count_ * (5 + classes_),
            "the channels of x do not fit anchors and class_num");

    const Dim images = x_.dim(0), cells = x_.dim(2) * x_.dim(3);
    const auto by_cell = [&](const Value& maps, int64_t fields) {  // [N, anchors, cells, fields]
      return Transpose(Reshape(maps, {images, count_, fields, cells}), {0, 1, 3, 2});
    };
    const Value predictions = iou_aware_ ? Slice(x_, 1, extra, INT64_MAX) : x_;
    const Values fields = Split(by_cell(predictions, 5 + classes_), 3, {2, 2, 1, classes_});

    Value confidence = PreciseSigmoid(fields[2]);
    if (iou_aware_) {
      const Value iou = PreciseSigmoid(by_cell(Slice(x_, 1, 0, extra), 1));
      confidence = Power(confidence, 1 - iou_factor_) * Power(iou, iou_factor_);
    }
    const Value passes = Not(Less(confidence, threshold_));
    const Value scores = g.Op("Sigmoid", {fields[3]}) * Where(passes, confidence, 0);
    const Value boxes = Where(passes, Boxes(fields[0], fields[1]), 0);
    Output("boxes", Reshape(boxes, {images, cells * count_, 4}));
    Output("scores", Reshape(scores, {images, cells * count_, classes_}));
  }

 private:
  Value Power(const Value& x, double exponent) const {
    return g.Op("Pow", {x, g.Scalar(x.dtype(), exponent)});
  }

  Value Boxes(const Value& shift, const Value& growth) const {
    const DType dtype = x_.dtype();
    const Dim height = x_.dim(2), width = x_.dim(3);
    const Value grid = Cast(ToTensor(g, {width, height}), dtype);
    const Value cell = Reshape(Cast(CellPositions(g, height, width), dtype), {-1, 2});
    const Value extent = Unsqueeze(Gather(Cast(image_sizes_, dtype), g.Int64s({1, 0}), 1), {1, 2});
    const Value anchors = g.Constant(dtype, {count_, 1, 2}, anchors_);

    const Value place = cell + g.Op("Sigmoid", {shift}) * scale_ - 0.5 * (scale_ - 1);
    // Dividing first keeps the products within float16, in which an NPU computes.
    const Value size = Exp(growth) * (anchors / (grid * downsample_) * extent);
    const Value boxes = ToCorners({place * (extent / grid), size}, Units::kContinuous);
    if (!clip_) return boxes;
    const auto [low, high] = Halves(boxes);
    return Concat({Relu(low), Minimum(high, extent - 1)}, -1);
  }

  const Value x_ = Input("x"), image_sizes_ = Input("img_size");
  const Ints anchors_ = Attr<Ints>("anchors");
  const int64_t count_ = static_cast<int64_t>(anchors_.size() / 2);
  const int64_t classes_ = Attr<int64_t>("class_num");
  const double threshold_ = Attr<double>("conf_thresh");
  const int64_t downsample_ = Attr<int64_t>("downsample_ratio");
  const bool clip_ = Attr<bool>("clip_bbox");
  const double scale_ = Attr<double>("scale_x_y");
  const bool iou_aware_ = Attr<bool>("iou_aware");
  const double iou_factor_ = Attr<double>("iou_aware_factor");
};
P2O_MAPPER(YoloBox, Signature({"yolo_box"}, {"x", "img_size"}, {"boxes", "scores"}).InFloat32());

}  // namespace
}  // namespace p2o
