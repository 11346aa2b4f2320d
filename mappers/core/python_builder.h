#pragma once

#include <pybind11/pybind11.h>

namespace p2o {

// Gives Python the builder of arithmetic.h and layout.h, as the class Builder of `module`.
void BindBuilder(pybind11::module_& module);

}  // namespace p2o
