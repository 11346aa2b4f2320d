// Scaling a tensor down by one of its norms.

#include "math/formula.h"
#include "math/reduction.h"

namespace p2o {
namespace {

P2O_FORMULA(SpectralNorm, Mapper,
            Signature({"spectral_norm"}, {"weight", "u", "v"}, {"out"}).InFloat32()) {
  const Value weight = Input("weight");
  const Value matrix = g.Op("Flatten", {MoveAxis(weight, Attr<int64_t>("dim"), 0)});
  const double epsilon = Attr<double>("eps");
  const int64_t rounds = Attr<int64_t>("power_iters");
  Require(rounds <= 1000, "it has more than 1000 power iterations");
  const auto unit = [&](const Value& x) { return x / (PNorm(x, 2, {0, 1}, false) + epsilon); };
  Value u = Reshape(Input("u"), {1, -1}), v = Reshape(Input("v"), {-1, 1});
  for (int64_t round = 0; round < rounds; ++round) {
    v = Reshape(unit(MatMul(u, matrix)), {-1, 1});
    u = Reshape(unit(MatMul(matrix, v)), {1, -1});
  }
  return weight / Reshape(MatMul(u, MatMul(matrix, v)), {});
}

P2O_FORMULA(Renorm, Mapper, Signature({"renorm"}, {"x"}, {"out"}).InFloat32()) {
  const Value x = Input("x");
  Ints others = AxesFrom(0, x);
  others.erase(others.begin() + x.Axis(Attr<int64_t>("axis")));
  const double most = Attr<double>("max_norm"), order = Attr<double>("p");
  Require(std::isfinite(order) && order > 0, "its order is not a positive number");
  const Value norm = PNorm(x, order, others, true);
  return x * Where(Greater(norm, most), most / norm, 1);
}

}  // namespace
}  // namespace p2o
