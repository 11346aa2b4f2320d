#include "core/mapper.h"
#include "math/precision.h"
#include "nn/attempt.h"

namespace p2o {
namespace {

Value TransposedIf(bool wanted, const Value& x) {
  return wanted && x.rank() > 1 ? MoveAxis(x, -1, -2) : x;
}

Value MatrixProduct(const Value& a, const Value& b) {
  const bool is_native = IsFloat(a.dtype()) || a.graph().opset() >= 9;
  if (is_native && !a.graph().HasQuirk("vector_matmul")) return MatMul(a, b);
  if (a.rank() == 1) return Squeeze(MatrixProduct(Unsqueeze(a, {0}), b), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return Squeeze(MatrixProduct(a, Unsqueeze(b, {1})), {-1});
  if (is_native) return MatMul(a, b);
  return Reduce("ReduceSum", Unsqueeze(a, {-1}) * Unsqueeze(b, {-3}), {-2});
}

Value Scaled(const Value& x, double factor) { return factor == 1 ? x : x * factor; }

class Matmul final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = TransposedIf(Attr<bool>("transpose_x", false), Input("x"));
    const Value y = TransposedIf(Attr<bool>("transpose_y", false), Input("y"));
    const Value bias = OptionalInput("bias");  // From fold_affine: one number for each column.
    if (!bias) return Output("out", MatrixProduct(x, y));
    const auto gemm = [&] { return g.Op("Gemm", {x, y, bias}); };
    const Value whole = x.rank() == 2 && y.rank() == 2 ? Attempt(g, "Gemm", gemm) : Value();
    Output("out", whole ? whole : MatrixProduct(x, y) + bias);
  }
};
P2O_MAPPER(Matmul, Signature({"matmul", "bmm", "mv"}, {"x", "y", "bias"}, {"out"},
                             "integers are exact, where Paddle rounds them to float32"));

class Dot final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override { Output("out", Reduce("ReduceSum", Input("x") * Input("y"), {-1})); }
};
P2O_MAPPER(Dot, Signature({"dot"}, {"x", "y"}, {"out"}).InFloat32());

class Linear final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value weight = TransposedIf(Attr<bool>("transpose_weight", false), Input("weight"));
    Output("out", MatrixProduct(Input("input"), weight) + Input("bias"));
  }
};
P2O_MAPPER(Linear, Signature({"linear_v2"}, {"input", "weight", "bias"}, {"out"}));

class AddMatmul final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value product = Scaled(MatrixProduct(Input("x"), Input("y")), Attr<double>("alpha"));
    const double beta = Attr<double>("beta");
    Output("out", beta == 0 ? product : product + Scaled(Input("input"), beta));
  }
};
P2O_MAPPER(AddMatmul, Signature({"addmm", "baddbmm"}, {"input", "x", "y"}, {"out"}).InFloat32());

// The op behind fully connected layers in Paddle 1 and 2.
class FlattenedMatmul final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x"), y = Input("y");
    const Dims rows = Part(x.dims(), 0, Attr<int64_t>("x_num_col_dims"));
    const int64_t cut = Attr<int64_t>("y_num_col_dims");
    const Dims columns = Part(y.dims(), cut);
    const Dim inner = Product(Part(y.dims(), 0, cut));
    const Value product =
        MatrixProduct(Reshape(x, {Product(rows), inner}), Reshape(y, {inner, Product(columns)}));
    Output("out", Reshape(product, Join({rows, columns})));
  }
};
P2O_MAPPER(FlattenedMatmul, Signature({"matmul_with_flatten"}, {"x", "y"}, {"out"}));

}  // namespace
}  // namespace p2o
