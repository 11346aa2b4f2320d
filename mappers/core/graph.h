// The graph under construction. Python implements it: it types each node, folds constants, and
// throws Unsupported for an op that the target lacks.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <variant>

#include "core/error.h"
#include "core/value.h"

namespace p2o {

struct Attribute {
  // A Value must be a constant, and becomes a tensor attribute.
  using Data =
      std::variant<int64_t, double, std::string, Ints, Floats, std::vector<std::string>, Value>;

  Attribute(std::string name, int number) : name(std::move(name)), data(int64_t{number}) {}
  Attribute(std::string name, bool flag) : name(std::move(name)), data(int64_t{flag}) {}
  Attribute(std::string name, const char* text) : name(std::move(name)), data(std::string(text)) {}
  template <typename T>
  Attribute(std::string name, T value) : name(std::move(name)), data(std::move(value)) {}

  std::string name;
  Data data;
};
using Attributes = std::vector<Attribute>;

struct Tuning;

class Graph {
 public:
  using Branch = std::function<Values()>;
  // Returns whether to go on, the next carried values, then any values to stack along a new first
  // axis. It may be called again, with looser shapes, so it must not keep state.
  using LoopBody = std::function<Values(const Value& iteration, const Values& carried)>;

  virtual ~Graph() = default;

  virtual int opset() const = 0;
  // Whether the target has this ONNX op: it is in the opset and has not been ruled out.
  virtual bool Has(const std::string& type) const = 0;
  // Whether it also has a kernel that takes `dtype` as the op's data.
  virtual bool Has(const std::string& type, DType dtype) const = 0;
  // Whether it has the op, and is not known to run it slower than a decomposition.
  virtual bool HasFast(const std::string& type) const = 0;
  // Whether the target departs from ONNX in a way that targets/quirks.py names.
  virtual bool HasQuirk(const std::string& quirk) const = 0;
  // Which of several right graphs it runs fastest.
  virtual Tuning tuning() const = 0;

  virtual Values Ops(const std::string& type, const Values& inputs, const Attributes& attributes,
                     int64_t outputs) = 0;
  virtual Value Constant(DType dtype, const Ints& shape, const Ints& elements) = 0;
  virtual Value Constant(DType dtype, const Ints& shape, const Floats& elements) = 0;
  virtual Values If(const Value& condition, const Branch& then, const Branch& otherwise) = 0;
  // `trips` and `condition` are 0-D, and either may be absent. Returns the last carried values,
  // then the stacked ones, whose unknown sizes are undefined after zero trips.
  virtual Values Loop(const Value& trips, const Value& condition, const Values& initial,
                      const LoopBody& body) = 0;
  // Runs `emit`. If that throws, the nodes that it made are removed.
  virtual void Atomically(const std::function<void()>& emit) = 0;

  // If the length of `x` depends on the data and shapes are static: the tensor that holds it, with
  // its padding as zeros. Otherwise `x` itself.
  virtual Value WithPadding(const Value& x) = 0;

  // Whether its contents are known at export time, even if they are too large to be read.
  virtual bool IsConstant(const Value& value) const = 0;
  virtual std::optional<Ints> ReadInts(const Value& value) const = 0;
  virtual std::optional<Floats> ReadFloats(const Value& value) const = 0;

  Value Op(const std::string& type, const Values& inputs, const Attributes& attributes = {}) {
    return Ops(type, inputs, attributes, 1).at(0);
  }
  Value Scalar(DType dtype, double number) { return Constant(dtype, {}, Floats{number}); }
  Value Int64s(const Ints& numbers) {
    return Constant(DType::kInt64, {static_cast<int64_t>(numbers.size())}, numbers);
  }
};

}  // namespace p2o
