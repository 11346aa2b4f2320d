// For mappers that are one expression at every opset.
#pragma once

#include "core/mapper.h"

namespace p2o {

constexpr double kPi = 3.14159265358979323846;

}  // namespace p2o

// Declares a mapper and its table entry. The braces that follow return its result "out":
//   P2O_FORMULA(Twice, Mapper, Signature({"twice"}, {"x"}, {"out"})) { return Input("x") * 2; }
#define P2O_FORMULA(Class, Base, ...)                   \
  class Class final : public Base {                     \
   public:                                              \
    using Base::Base;                                   \
    void Opset7() override { Output("out", Result()); } \
                                                        \
   private:                                             \
    Value Result();                                     \
  };                                                    \
  P2O_MAPPER(Class, __VA_ARGS__);                       \
  Value Class::Result()
