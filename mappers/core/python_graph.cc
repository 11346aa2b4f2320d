#include "core/python_graph.h"

#include <pybind11/stl.h>

#include "core/tuning.h"

namespace p2o {

PythonGraph::PythonGraph(py::object emitter)
    : emitter_(std::move(emitter)), opset_(emitter_.attr("opset").cast<int>()) {}

template <typename... Arguments>
py::object PythonGraph::Call(const char* method, Arguments&&... arguments) const {
  try {
    return emitter_.attr(method)(std::forward<Arguments>(arguments)...);
  } catch (py::error_already_set& error) {
    const py::object unsupported = py::module_::import("p2o_ext._core").attr("Unsupported");
    if (error.matches(unsupported)) throw Unsupported(py::str(error.value()));
    throw;
  }
}

Value PythonGraph::Wrap(py::handle value) {
  std::optional<Ints> shape;
  if (const py::object dims = value.attr("dims"); !dims.is_none()) {
    shape.emplace();
    for (py::handle size : dims) {
      shape->push_back(py::isinstance<py::int_>(size) ? size.cast<int64_t>() : Value::kUnknownSize);
    }
  }
  const auto dtype = static_cast<DType>(value.attr("dtype").cast<int>());
  auto handle = std::make_shared<py::object>(py::reinterpret_borrow<py::object>(value));
  return Value(*this, std::move(handle), dtype, std::move(shape));
}

Values PythonGraph::WrapAll(py::handle values) {
  Values wrapped;
  for (py::handle value : values) wrapped.push_back(Wrap(value));
  return wrapped;
}

py::object PythonGraph::Unwrap(const Value& value) {
  if (!value) return py::none();
  return *static_cast<py::object*>(value.handle());
}

py::list PythonGraph::UnwrapAll(const Values& values) {
  py::list unwrapped;
  for (const Value& value : values) unwrapped.append(Unwrap(value));
  return unwrapped;
}

bool PythonGraph::Has(const std::string& type) const { return Call("has", type).cast<bool>(); }

bool PythonGraph::HasFast(const std::string& type) const {
  return Call("has_fast", type).cast<bool>();
}

bool PythonGraph::Has(const std::string& type, DType dtype) const {
  return Call("has", type, static_cast<int>(dtype)).cast<bool>();
}

bool PythonGraph::HasQuirk(const std::string& quirk) const {
  return Call("has_quirk", quirk).cast<bool>();
}

Tuning PythonGraph::tuning() const {
  const py::object given = emitter_.attr("target").attr("tuning");
  Tuning tuning;
#define P2O_READ_KNOB(Type, name) tuning.name = given.attr(#name).cast<Type>();
  P2O_FOR_EACH_KNOB(P2O_READ_KNOB)
#undef P2O_READ_KNOB
  return tuning;
}

Values PythonGraph::Ops(const std::string& type, const Values& inputs, const Attributes& attributes,
                        int64_t outputs) {
  const auto to_python = [](const auto& data) -> py::object {
    if constexpr (std::is_same_v<decltype(data), const Value&>) {
      return Unwrap(data).attr("const_array");
    } else {
      return py::cast(data);
    }
  };
  py::dict by_name;
  for (const auto& [name, data] : attributes) by_name[py::str(name)] = std::visit(to_python, data);
  return WrapAll(Call("ops", type, UnwrapAll(inputs), by_name, outputs));
}

Value PythonGraph::Constant(DType dtype, const Ints& shape, const Ints& elements) {
  return Wrap(Call("literal", static_cast<int>(dtype), shape, elements));
}

Value PythonGraph::Constant(DType dtype, const Ints& shape, const Floats& elements) {
  return Wrap(Call("literal", static_cast<int>(dtype), shape, elements));
}

Values PythonGraph::If(const Value& condition, const Branch& then, const Branch& otherwise) {
  const py::cpp_function first([&] { return UnwrapAll(then()); });
  const py::cpp_function second([&] { return UnwrapAll(otherwise()); });
  return WrapAll(Call("branch", Unwrap(condition), first, second));
}

Values PythonGraph::Loop(const Value& trips, const Value& condition, const Values& initial,
                         const LoopBody& body) {
  const py::cpp_function step([&](py::handle iteration, py::handle carried) {
    return UnwrapAll(body(Wrap(iteration), WrapAll(carried)));
  });
  return WrapAll(Call("loop", Unwrap(trips), Unwrap(condition), UnwrapAll(initial), step));
}

void PythonGraph::Atomically(const std::function<void()>& emit) {
  const py::object mark = Call("mark");
  try {
    emit();
  } catch (...) {
    Call("rewind", mark);
    throw;
  }
}

Value PythonGraph::WithPadding(const Value& x) { return Wrap(Call("with_padding", Unwrap(x))); }

bool PythonGraph::IsConstant(const Value& value) const {
  return Unwrap(value).attr("is_constant").cast<bool>();
}

std::optional<Ints> PythonGraph::ReadInts(const Value& value) const {
  if (IsFloat(value.dtype())) return std::nullopt;
  return Unwrap(value).attr("elements")().cast<std::optional<Ints>>();
}

std::optional<Floats> PythonGraph::ReadFloats(const Value& value) const {
  return Unwrap(value).attr("elements")().cast<std::optional<Floats>>();
}

}  // namespace p2o
