// The extension module p2o_ext._core. python/p2o_ext/_core.pyi describes it.

#include <pybind11/stl.h>

#include "core/python_builder.h"
#include "core/python_graph.h"
#include "core/table.h"

namespace p2o {
namespace {

Slot ToSlot(PythonGraph& graph, py::handle operand) {
  if (operand.is_none()) return {};
  if (py::isinstance<py::list>(operand)) return {graph.WrapAll(operand), true};
  return {{graph.Wrap(operand)}, false};
}

py::object FromSlot(const Slot& slot) {
  if (slot.is_list) return PythonGraph::UnwrapAll(slot.values);
  return PythonGraph::Unwrap(slot.values.empty() ? Value() : slot.values[0]);
}

PaddleOp::Attribute ToAttribute(py::handle value) {
  if (py::isinstance<py::bool_>(value)) return value.cast<bool>();
  if (py::isinstance<py::int_>(value)) return value.cast<int64_t>();
  if (py::isinstance<py::float_>(value)) return value.cast<double>();
  if (!py::isinstance<py::list>(value)) return std::string(py::str(value));
  bool whole = true;
  for (py::handle item : value) {
    if (py::isinstance<py::int_>(item)) continue;
    if (!py::isinstance<py::float_>(item)) return std::string(py::str(value));
    whole = false;
  }
  if (whole) return value.cast<Ints>();
  return value.cast<Floats>();
}

py::tuple LowerOp(py::object emitter, const std::string& name, py::list operands,
                  py::dict attributes, std::vector<bool> used) {
  PythonGraph graph(std::move(emitter));
  PaddleOp op{name, {}, {}, std::move(used)};
  for (py::handle operand : operands) op.operands.push_back(ToSlot(graph, operand));
  for (const auto& [key, value] : attributes) {
    op.attributes.emplace(key.cast<std::string>(), ToAttribute(value));
  }
  const Lowered lowered = Lower(graph, op);
  py::list results;
  for (const Slot& slot : lowered.results) results.append(FromSlot(slot));
  return py::make_tuple(results, lowered.rung);
}

std::vector<int> RungOpsets(const TableEntry& entry) {
  std::vector<int> opsets;
  for (const Rung& rung : entry.rungs) opsets.push_back(rung.opset);
  return opsets;
}

}  // namespace
}  // namespace p2o

PYBIND11_MODULE(_core, module) {
  using namespace p2o;
  py::register_exception<Unsupported>(module, "Unsupported");
  py::class_<TableEntry>(module, "TableEntry")
      .def_property_readonly("rungs", RungOpsets)
      .def_property_readonly("inputs", [](const TableEntry& e) { return e.signature.inputs; })
      .def_property_readonly("outputs", [](const TableEntry& e) { return e.signature.outputs; })
      .def_property_readonly("limits", [](const TableEntry& e) { return e.signature.limits; })
      .def_property_readonly("in_float32",
                             [](const TableEntry& e) { return e.signature.in_float32; });
  // Converting the entries takes longer than a small export, so it is done once.
  module.def("table", [entries = py::dict()]() {
    if (entries.empty()) entries.attr("update")(Table());
    return entries.attr("copy")();
  });
  module.def("lower", LowerOp);
  BindBuilder(module);
}
