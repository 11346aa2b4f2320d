#include "core/python_builder.h"

#include <pybind11/stl.h>

#include "core/layout.h"
#include "core/python_graph.h"

namespace p2o {
namespace {

// Holds no graph itself, since the emitter's opset can change between calls.
struct Builder {
  py::object emitter;
};

template <typename T>
T FromPython(PythonGraph& g, py::handle given) {
  if constexpr (std::is_same_v<T, Value>) {
    return g.Wrap(given);
  } else if constexpr (std::is_same_v<T, Dim>) {
    return py::isinstance<py::int_>(given) ? Dim(given.cast<int64_t>()) : Dim(g.Wrap(given));
  } else if constexpr (std::is_same_v<T, Operand>) {
    if (py::isinstance<py::int_>(given)) return given.cast<int64_t>();
    return py::isinstance<py::float_>(given) ? Operand(given.cast<double>()) : g.Wrap(given);
  } else if constexpr (std::is_same_v<T, Values> || std::is_same_v<T, Dims>) {
    T items;
    for (py::handle item : given) items.push_back(FromPython<typename T::value_type>(g, item));
    return items;
  } else if constexpr (std::is_same_v<T, DType>) {
    return static_cast<DType>(given.cast<int>());
  } else {
    return given.cast<T>();
  }
}

template <typename>
using Given = py::handle;

template <typename... Parameters>
void Bind(py::class_<Builder>& type, const char* name, Value (*build)(Parameters...)) {
  type.def(name, [build](const Builder& builder, Given<Parameters>... given) {
    PythonGraph g(builder.emitter);
    // Braces convert the arguments in order, so that every compiler emits the same graph.
    const std::tuple<std::decay_t<Parameters>...> arguments{
        FromPython<std::decay_t<Parameters>>(g, given)...};
    return PythonGraph::Unwrap(std::apply(build, arguments));
  });
}

}  // namespace

void BindBuilder(py::module_& module) {
  using Binary = Value (*)(const Value&, const Operand&);
  py::class_<Builder> type(module, "Builder");
  type.def(py::init<py::object>());
  Bind(type, "add", Binary(operator+));
  Bind(type, "sub", Binary(operator-));
  Bind(type, "mul", Binary(operator*));
  Bind(type, "div", Binary(operator/));
  Bind(type, "less", Less);
  Bind(type, "greater", Greater);
  Bind(type, "greater_or_equal", GreaterOrEqual);
  Bind(type, "equal", Equal);
  Bind(type, "where", Where);
  Bind(type, "cast", Cast);
  Bind(type, "sign", Sign);
  Bind(type, "round", RoundHalfToEven);
  Bind(type, "minimum", Minimum);
  Bind(type, "maximum", Maximum);
  Bind(type, "clamp", Clamp);
  Bind(type, "reduce", Reduce);
  Bind(type, "reshape", Reshape);
  Bind(type, "move_axis", MoveAxis);
  Bind(type, "squeeze", Squeeze);
  Bind(type, "unsqueeze", Unsqueeze);
  Bind(type, "concat", Concat);
  Bind(
      type, "slice", +[](const Value& x, int64_t axis, const Dim& begin, const Dim& end) {
        return Slice(x, axis, begin, end);
      });
  Bind(type, "gather", Gather);
  Bind(type, "pad", Pad);
  Bind(type, "expand", Expand);
  Bind(type, "size", +[](const Value& x, int64_t axis) { return x.dim(axis).Tensor(x.graph()); });
  type.def("full", [](const Builder& builder, py::handle dims, int dtype, double fill) {
    PythonGraph g(builder.emitter);
    return PythonGraph::Unwrap(Full(g, FromPython<Dims>(g, dims), static_cast<DType>(dtype), fill));
  });
  type.def("iota", [](const Builder& builder, py::handle count, int dtype) {
    PythonGraph g(builder.emitter);
    return PythonGraph::Unwrap(Iota(g, FromPython<Dim>(g, count), static_cast<DType>(dtype)));
  });
}

}  // namespace p2o
