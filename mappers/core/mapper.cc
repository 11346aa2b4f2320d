#include "core/mapper.h"

namespace p2o {
namespace {

size_t Position(const Names& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::logic_error(name + " is not in the mapper's table entry");
  return static_cast<size_t>(found - names.begin());
}

}  // namespace

Mapper::Mapper(const MapperContext& context)
    : g(context.graph),
      op_(context.op),
      signature_(context.signature),
      results_(signature_.outputs.size()) {
  for (size_t i = signature_.inputs.size(); i < op_.operands.size(); ++i) {
    Require(op_.operands[i].values.empty(), "it has more operands than its mapper knows");
  }
}

Values Mapper::InputList(const std::string& name) const {
  const size_t position = Position(signature_.inputs, name);
  return position < op_.operands.size() ? op_.operands[position].values : Values{};
}

Value Mapper::OptionalInput(const std::string& name) const {
  const Values values = InputList(name);
  Require(values.size() <= 1, "operand " + name + " is a list or a complex tensor");
  return values.empty() ? Value() : values[0];
}

Value Mapper::Input(const std::string& name) const {
  const Value value = OptionalInput(name);
  Require(static_cast<bool>(value), "operand " + name + " is absent");
  return value;
}

Dims Mapper::InputDims(const std::string& name) const {
  std::vector<Dims> parts;
  for (const Value& value : InputList(name)) {
    // An item of a list is one size, unless a legacy model has wrapped a whole shape in a list.
    const bool is_list = op_.operands[Position(signature_.inputs, name)].is_list;
    const bool is_one = is_list && (value.rank() != 1 || value.shape()[0] <= 1);
    parts.push_back(is_one ? Dims{Dim(value)} : ToDims(value));
  }
  return Join(parts);
}

Ints Mapper::InputInts(const std::string& name) const {
  const auto known = KnownInts(InputDims(name));
  Require(known.has_value(), name + " is computed at run time, and ONNX needs it at export time");
  return *known;
}

const PaddleOp::Attribute& Mapper::ReadAttribute(const std::string& name) {
  const auto found = op_.attributes.find(name);
  Require(found != op_.attributes.end(), "attribute " + name + " is absent");
  attributes_read_.insert(name);
  return found->second;
}

Mapper::Ignored Mapper::Ignore(const std::string& name, const char* /*why*/) {
  attributes_read_.insert(name);
  return {};
}

bool Mapper::IsUsed(const std::string& output) const {
  const size_t position = Position(signature_.outputs, output);
  return position < op_.used.size() && op_.used[position];
}

void Mapper::Output(const std::string& name, const Value& value) {
  results_[Position(signature_.outputs, name)] = {{value}, false};
}

void Mapper::OutputList(const std::string& name, const Values& values) {
  results_[Position(signature_.outputs, name)] = {values, true};
}

std::vector<Slot> Mapper::Finish() const {
  for (const auto& [name, attribute] : op_.attributes) {
    Require(attributes_read_.count(name) > 0, "its mapper does not know attribute " + name);
  }
  for (size_t i = 0; i < op_.used.size(); ++i) {
    const bool named = i < results_.size();
    const bool set = named && (results_[i].is_list || !results_[i].values.empty());
    Require(set || !op_.used[i], "the model reads its result " +
                                     (named ? signature_.outputs[i] : std::to_string(i)) +
                                     ", which is not converted");
  }
  return results_;
}

}  // namespace p2o
