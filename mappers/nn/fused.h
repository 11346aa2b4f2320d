// What the mappers of Paddle's fused GPU ops share.
#pragma once

#include "core/mapper.h"

namespace p2o {

// Limits for the support table.
inline std::string ByFormula(const std::string& more = "") {
  return "checked against a formula read from Paddle's GPU kernel" +
         (more.empty() ? "" : "; " + more);
}

class Fused : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  void RequireNoQuantisation() {
    Require(Attr<double>("quant_scale") <= 0, "it quantises its result");
    for (const char* name : {"quant_round_type", "quant_max_bound", "quant_min_bound"}) {
      Ignore(name, "nothing is quantised");
    }
  }
};

}  // namespace p2o
