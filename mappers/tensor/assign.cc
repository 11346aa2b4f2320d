#include "core/mapper.h"

namespace p2o {
namespace {

class Assign final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override { Output("out", Input("x")); }

 private:
  const Ignored device_ = Ignore("dst_place_type", "an ONNX graph has no devices");
};
P2O_MAPPER(Assign, Signature({"assign", "share_data", "memcpy", "memcpy_d2h", "memcpy_h2d"}, {"x"},
                             {"out"}));

class Print final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    for (const char* name : {"first_n", "message", "summarize", "print_tensor_name",
                             "print_tensor_type", "print_tensor_shape", "print_tensor_layout",
                             "print_tensor_lod", "print_phase", "is_forward"}) {
      Ignore(name, "nothing is printed");
    }
    Output("out", Input("x"));
  }
};
P2O_MAPPER(Print, Signature({"print"}, {"x"}, {"out"}, "passes its input on and prints nothing"));

class Increment final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override { Output("out", Input("x") + Attr<double>("value")); }
};
P2O_MAPPER(Increment, Signature({"increment"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
