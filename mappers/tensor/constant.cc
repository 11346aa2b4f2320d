// The ops that list a tensor's elements in an attribute.

#include "core/mapper.h"

namespace p2o {
namespace {

class FullIntArray final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", Cast(g.Int64s(Attr<Ints>("value")), ParseDType(Attr<std::string>("dtype"))));
  }
};
P2O_MAPPER(FullIntArray, Signature({"full_int_array"}, {}, {"out"}));

class AssignValue final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", IsFloat(dtype_) ? g.Constant(dtype_, shape_, Attr<Floats>("values"))
                                  : g.Constant(dtype_, shape_, Attr<Ints>("values")));
  }

 private:
  const DType dtype_ = ParseDType(Attr<std::string>("dtype"));
  const Ints shape_ = Attr<Ints>("shape");
};
P2O_MAPPER(AssignValue, Signature({"assign_value"}, {}, {"out"}));

}  // namespace
}  // namespace p2o
