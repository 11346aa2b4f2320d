// The Graph that mappers build on: a thin face of Python's Emitter.
#pragma once

#include <pybind11/pybind11.h>

#include "core/graph.h"

namespace p2o {

namespace py = pybind11;

class PythonGraph final : public Graph {
 public:
  explicit PythonGraph(py::object emitter);

  Value Wrap(py::handle value);
  Values WrapAll(py::handle values);
  static py::object Unwrap(const Value& value);
  static py::list UnwrapAll(const Values& values);

  int opset() const override { return opset_; }
  bool Has(const std::string& type) const override;
  bool Has(const std::string& type, DType dtype) const override;
  bool HasFast(const std::string& type) const override;
  bool HasQuirk(const std::string& quirk) const override;
  Tuning tuning() const override;
  Values Ops(const std::string& type, const Values& inputs, const Attributes& attributes,
             int64_t outputs) override;
  Value Constant(DType dtype, const Ints& shape, const Ints& elements) override;
  Value Constant(DType dtype, const Ints& shape, const Floats& elements) override;
  Values If(const Value& condition, const Branch& then, const Branch& otherwise) override;
  Values Loop(const Value& trips, const Value& condition, const Values& initial,
              const LoopBody& body) override;
  void Atomically(const std::function<void()>& emit) override;
  Value WithPadding(const Value& x) override;
  bool IsConstant(const Value& value) const override;
  std::optional<Ints> ReadInts(const Value& value) const override;
  std::optional<Floats> ReadFloats(const Value& value) const override;

 private:
  template <typename... Arguments>
  py::object Call(const char* method, Arguments&&... arguments) const;

  py::object emitter_;
  int opset_;
};

}  // namespace p2o
