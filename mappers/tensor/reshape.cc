#include "core/mapper.h"

namespace p2o {
namespace {

class ReshapeOp final : public Mapper {
 public:
  using Mapper::Mapper;

  // 0 and -1 mean in ONNX what they mean in Paddle. Only for an empty tensor does Paddle read 0 as
  // a size.
  void Opset7() override {
    const Ints& sizes = x_.shape();
    if (std::count(sizes.begin(), sizes.end(), 0) > 0 && KnownInts(shape_)) return ReshapeEmpty();
    // Sizes that inference finds make the shape a constant more often, and ONNX cannot work out a
    // -1 for a tensor that is empty at run time.
    const Value plain = g.Op("Reshape", {x_, ShapeOperand()});
    const Ints& found = plain.shape();
    const auto unknown = std::count(found.begin(), found.end(), Value::kUnknownSize);
    Output("out", unknown <= 1 && !KnownAsGiven(found) ? Reshape(x_, ToDims(found)) : plain);
  }

 private:
  Value ShapeOperand() const {
    const Values given = InputList("shape");
    const bool is_whole = given.size() == 1 && given[0].rank() == 1;
    return is_whole ? Cast(given[0], DType::kInt64) : ToTensor(g, shape_);
  }

  bool KnownAsGiven(const Ints& found) const { return KnownInts(shape_) == found; }

  // A -1 is 0 too, unless the shape accounts for all of the input's zeros.
  void ReshapeEmpty() {
    const auto is_zero = [](const Dim& dim) { return dim.Is(0); };
    const auto without_zeros = [&](Dims dims) {
      dims.erase(std::remove_if(dims.begin(), dims.end(), is_zero), dims.end());
      return dims;
    };
    const Dims had = without_zeros(x_.dims()), has = without_zeros(shape_);
    const bool zeros_match = x_.shape().size() - had.size() == shape_.size() - has.size();
    Dims dims = shape_;
    for (Dim& dim : dims) {
      if (dim.Is(-1)) dim = zeros_match ? Product(had) / (0 - Product(has)) : 0;
    }
    Output("out", Reshape(x_, dims));
  }

  const Value x_ = Input("x");
  const Dims shape_ = InputDims("shape");
};
P2O_MAPPER(ReshapeOp, Signature({"reshape"}, {"x", "shape"}, {"out"},
                                "a -1 beside another unknown size fails if that is 0 at run time"));

class Flatten final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    if (x_.rank() == 0) return Output("out", Unsqueeze(x_, {0}));
    const int64_t begin = x_.Axis(start_), end = x_.Axis(stop_) + 1;
    Require(begin < end, "its axes are in the wrong order");
    const Dims dims = x_.dims();
    const Dim merged = Product(Part(dims, begin, end));
    Output("out", Reshape(x_, Join({Part(dims, 0, begin), {merged}, Part(dims, end)})));
  }

 private:
  const Value x_ = Input("x");
  const int64_t start_ = Attr<int64_t>("start_axis"), stop_ = Attr<int64_t>("stop_axis");
};
P2O_MAPPER(Flatten, Signature({"flatten"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
