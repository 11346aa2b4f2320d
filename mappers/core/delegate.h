// For a mapper whose op is another Paddle op with a little before or after it.
#pragma once

#include "core/table.h"

namespace p2o {

// The first result of the op `name`, by that op's own ladder. An operand may be absent.
inline Value Delegate(Graph& g, const std::string& name, const Values& operands,
                      std::map<std::string, PaddleOp::Attribute> attributes = {}) {
  PaddleOp op{name, {}, std::move(attributes), {true}};
  for (const Value& operand : operands) op.operands.push_back(operand ? Slot{{operand}} : Slot{});
  return Lower(g, op).results.at(0).values.at(0);
}

}  // namespace p2o
