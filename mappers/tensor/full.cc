// The ops that fill a tensor with one number.

#include "core/mapper.h"

namespace p2o {
namespace {

// `fill` is a tensor of one element. Paddle casts it to the result's dtype.
Value Filled(const Dims& dims, DType dtype, const Value& fill) {
  const Value element = Cast(Reshape(fill, {}), dtype);
  const auto known = element.KnownFloats();
  if (known && (IsFloat(dtype) || std::abs(known->front()) < 0x1p53)) {
    return Full(fill.graph(), dims, dtype, known->front());
  }
  return Expand(element, dims);
}

class FullConstant final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const DType dtype = ParseDType(Attr<std::string>("dtype"));
    Output("out", Full(g, ToDims(Attr<Ints>("shape")), dtype, Attr<double>("value")));
  }
};
P2O_MAPPER(FullConstant, Signature({"full"}, {}, {"out"}));

class FullWithTensor final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const DType dtype = ParseDType(Attr<std::string>("dtype"));
    Output("out", Filled(InputDims("shape"), dtype, Input("value")));
  }
};
P2O_MAPPER(FullWithTensor, Signature({"full_with_tensor"}, {"value", "shape"}, {"out"}));

class FullLike final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const std::string name = Attr<std::string>("dtype");
    const DType dtype = name.rfind("Undefined", 0) == 0 ? x_.dtype() : ParseDType(name);
    const Value fill = op_name() == "empty_like" ? g.Scalar(dtype, 0) : Input("value");
    Output("out", Filled(x_.dims(), dtype, fill));
  }

 private:
  const Value x_ = Input("x");
};
P2O_MAPPER(FullLike, Signature({"full_like", "empty_like"}, {"x", "value"}, {"out"}));

class Fill final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    Output("out", Filled(x.dims(), x.dtype(), Input("value")));
  }
};
P2O_MAPPER(Fill, Signature({"fill"}, {"x", "value"}, {"out"}));

class FullBatchSizeLike final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Dims dims = ToDims(Attr<Ints>("shape"));
    dims.at(Attr<int64_t>("output_dim_idx")) = Input("input").dim(Attr<int64_t>("input_dim_idx"));
    Output("out", Full(g, dims, ParseDType(Attr<std::string>("dtype")), Attr<double>("value")));
  }
};
P2O_MAPPER(FullBatchSizeLike, Signature({"full_batch_size_like"}, {"input"}, {"out"}));

class Empty final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", Full(g, InputDims("shape"), ParseDType(Attr<std::string>("dtype")), 0));
  }
};
P2O_MAPPER(Empty, Signature({"empty"}, {"shape"}, {"out"}, "filled with zeros"));

}  // namespace
}  // namespace p2o
