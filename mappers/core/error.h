#pragma once

#include <stdexcept>
#include <string>

namespace p2o {

// An op, or one rung of its ladder, cannot be converted. The message is shown to the user.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw Unsupported(otherwise);
}

}  // namespace p2o
