// One op of the Paddle program, as a mapper reads it.
#pragma once

#include <map>
#include <set>

#include "core/graph.h"

namespace p2o {

// An operand or a result: nothing, one tensor, or a list of them.
struct Slot {
  Values values;
  bool is_list = false;
};

struct PaddleOp {
  using Attribute = std::variant<bool, int64_t, double, std::string, Ints, Floats>;

  std::string name;
  std::vector<Slot> operands;
  std::map<std::string, Attribute> attributes;
  // For each result: whether the model reads it.
  std::vector<bool> used;
};

// Converts between the widths and kinds that Paddle's versions write for one attribute. T is one
// of Attribute's alternatives.
template <typename T>
T AttributeAs(const std::string& name, const PaddleOp::Attribute& attribute);

}  // namespace p2o
