// A typed tensor in the graph under construction.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace p2o {

class Dim;
class Graph;

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using Dims = std::vector<Dim>;

// Numbered as in ONNX's TensorProto.
enum class DType {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kBFloat16 = 16,
};

bool IsFloat(DType dtype);
DType ParseDType(const std::string& paddle_name);

class Value {
 public:
  static constexpr int64_t kUnknownSize = -1;

  Value() = default;  // An absent optional operand.
  Value(Graph& graph, std::shared_ptr<void> handle, DType dtype, std::optional<Ints> shape);

  explicit operator bool() const { return data_ != nullptr; }
  Graph& graph() const { return *data().graph; }
  void* handle() const { return data().handle.get(); }
  DType dtype() const { return data().dtype; }

  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  // An axis counted from the front; `axis` may count from the back.
  int64_t Axis(int64_t axis) const;
  // The sizes known at export time, kUnknownSize elsewhere. Emits nothing.
  const Ints& shape() const;
  // The size of an axis that the mapper cannot do without at export time.
  int64_t FixedSize(int64_t axis, const std::string& what) const;

  Dim dim(int64_t axis) const;
  Dims dims() const;

  // The elements in row-major order, if they are known at export time.
  std::optional<Ints> KnownInts() const;
  std::optional<Floats> KnownFloats() const;

 private:
  struct Data {
    Graph* graph;
    std::shared_ptr<void> handle;
    DType dtype;
    std::optional<Ints> shape;
  };
  const Data& data() const;

  std::shared_ptr<const Data> data_;
};

using Values = std::vector<Value>;

}  // namespace p2o
