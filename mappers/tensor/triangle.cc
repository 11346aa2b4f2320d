// The ops that keep or make the diagonals of a matrix.

#include "core/mapper.h"

namespace p2o {
namespace {

// Which diagonal each element lies on: its column minus its row.
Value Diagonals(Graph& g, const Dim& rows, const Dim& columns) {
  return Iota(g, columns, DType::kInt32) - Unsqueeze(Iota(g, rows, DType::kInt32), {1});
}

class Triangle final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset14() override {
    Output("out", g.Op("Trilu", {x_, Dim(diagonal_).Scalar(g)}, {{"upper", upper_}}));
  }

  void Opset7() override {
    const Value diagonals = Diagonals(g, x_.dim(-2), x_.dim(-1));
    const Value cleared = upper_ ? Less(diagonals, diagonal_) : Greater(diagonals, diagonal_);
    Output("out", Where(cleared, g.Scalar(x_.dtype(), 0), x_));
  }

 private:
  const Value x_ = Input("x");
  const int64_t diagonal_ = Attr<int64_t>("diagonal");
  const bool upper_ = op_name() == "triu";
};
P2O_MAPPER(Triangle, Signature({"tril", "triu"}, {"x"}, {"out"}));

class Eye final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Dim rows(Input("num_rows")), given(Input("num_columns"));
    const Dim columns = given - Min(given, 0) * (rows + 1);  // -1 asks for a square.
    const DType dtype = ParseDType(Attr<std::string>("dtype"));
    Output("out", Cast(Equal(Diagonals(g, rows, columns), 0), dtype));
  }
};
P2O_MAPPER(Eye, Signature({"eye"}, {"num_rows", "num_columns"}, {"out"}));

}  // namespace
}  // namespace p2o
