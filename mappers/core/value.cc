#include "core/value.h"

#include <map>

#include "core/dim.h"
#include "core/graph.h"

namespace p2o {

bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBFloat16;
}

DType ParseDType(const std::string& paddle_name) {
  static const std::map<std::string, DType> kByName = {
      {"float32", DType::kFloat32},   {"float64", DType::kFloat64}, {"float16", DType::kFloat16},
      {"bfloat16", DType::kBFloat16}, {"int8", DType::kInt8},       {"int16", DType::kInt16},
      {"int32", DType::kInt32},       {"int64", DType::kInt64},     {"uint8", DType::kUInt8},
      {"bool", DType::kBool}};
  const auto found = kByName.find(paddle_name);
  Require(found != kByName.end(), "dtype " + paddle_name + " is not supported");
  return found->second;
}

Value::Value(Graph& graph, std::shared_ptr<void> handle, DType dtype, std::optional<Ints> shape)
    : data_(
          std::make_shared<const Data>(Data{&graph, std::move(handle), dtype, std::move(shape)})) {}

const Value::Data& Value::data() const {
  Require(data_ != nullptr, "a required operand is absent");
  return *data_;
}

const Ints& Value::shape() const {
  Require(data().shape.has_value(), "the rank of an operand is known only at run time");
  return *data().shape;
}

int64_t Value::Axis(int64_t axis) const {
  Require(axis >= -rank() && axis < rank(), "axis " + std::to_string(axis) +
                                                " does not exist in a " + std::to_string(rank()) +
                                                "-D tensor");
  return axis < 0 ? axis + rank() : axis;
}

int64_t Value::FixedSize(int64_t axis, const std::string& what) const {
  const int64_t size = shape()[Axis(axis)];
  Require(size != kUnknownSize, what + " must be known at export time; fix it with input_shapes");
  return size;
}

Dim Value::dim(int64_t axis) const {
  const int64_t size = shape()[Axis(axis)];
  if (size != kUnknownSize) return size;
  Graph& g = graph();
  return Dim(g.Op("Gather", {g.Op("Shape", {*this}), g.Int64s({Axis(axis)})}));
}

Dims Value::dims() const {
  Dims all;
  for (int64_t axis = 0; axis < rank(); ++axis) all.push_back(dim(axis));
  return all;
}

std::optional<Ints> Value::KnownInts() const { return graph().ReadInts(*this); }

std::optional<Floats> Value::KnownFloats() const { return graph().ReadFloats(*this); }

}  // namespace p2o
