#include "sampling/box_images.h"

#include "tensor/assumption.h"

namespace p2o {

Value BoxesOfKnownImages(const Value& x, const Value& boxes, const Value& boxes_num) {
  if (boxes_num) return boxes;
  return Assuming(boxes, Distance(x.dim(0), 1),
                  "without boxes_num, nothing tells which image a box is in; fix the batch at 1 "
                  "with input_shapes, or save the model with boxes_num given");
}

Value ImageOfEachBox(const Value& boxes, const Value& boxes_num) {
  Graph& g = boxes.graph();
  if (!boxes_num || boxes_num.shape() == Ints{1}) return Full(g, {boxes.dim(0)}, DType::kInt64, 0);
  // In float32, which counts exactly to 2^24 and has every kernel at every opset.
  const Value counts = Reshape(Cast(boxes_num, DType::kFloat32), {-1});
  const Value images = Iota(g, counts.dim(0), DType::kFloat32);
  const Value is_later = Cast(Greater(images, Unsqueeze(images, {1})), DType::kFloat32);
  const Value ends = Reduce("ReduceSum", (1 - is_later) * counts, {1}, true);
  // A box's image is the number of images that end at or before it.
  const Value is_past = Greater(Iota(g, boxes.dim(0), DType::kFloat32) + 1, ends);
  // The last image does not count, so that boxes past all the counts, as padding is, are its own.
  const Value ones = Unsqueeze(Cast(Less(images, counts.dim(0) - 1), DType::kFloat32), {0});
  return Cast(Squeeze(MatMul(ones, Cast(is_past, DType::kFloat32)), {0}), DType::kInt64);
}

}  // namespace p2o
