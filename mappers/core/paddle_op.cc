#include "core/paddle_op.h"

#include <cmath>

namespace p2o {
namespace {

std::optional<int64_t> Whole(double number) {
  if (number != std::floor(number) || !(std::abs(number) < 0x1p63)) return std::nullopt;
  return static_cast<int64_t>(number);
}

template <typename To, typename From>
std::optional<To> Convert(const From& from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_same_v<To, int64_t> && std::is_same_v<From, double>) {
    return Whole(from);
  } else if constexpr (std::is_arithmetic_v<To> && std::is_arithmetic_v<From>) {
    return static_cast<To>(from);
  } else if constexpr (std::is_same_v<To, Floats> && std::is_same_v<From, Ints>) {
    return Floats(from.begin(), from.end());
  } else if constexpr (std::is_same_v<To, Ints> && std::is_same_v<From, Floats>) {
    Ints numbers;
    for (double number : from) {
      if (!Whole(number)) return std::nullopt;
      numbers.push_back(*Whole(number));
    }
    return numbers;
  } else {
    return std::nullopt;
  }
}

}  // namespace

template <typename T>
T AttributeAs(const std::string& name, const PaddleOp::Attribute& attribute) {
  const auto converted = std::visit([](const auto& from) { return Convert<T>(from); }, attribute);
  Require(converted.has_value(), "attribute " + name + " has an unexpected type");
  return *converted;
}

template bool AttributeAs(const std::string&, const PaddleOp::Attribute&);
template int64_t AttributeAs(const std::string&, const PaddleOp::Attribute&);
template double AttributeAs(const std::string&, const PaddleOp::Attribute&);
template std::string AttributeAs(const std::string&, const PaddleOp::Attribute&);
template Ints AttributeAs(const std::string&, const PaddleOp::Attribute&);
template Floats AttributeAs(const std::string&, const PaddleOp::Attribute&);

}  // namespace p2o
