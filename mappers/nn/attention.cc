// The attention kernels of a GPU build. Their operands are [batch, length, heads, width].

#include "math/precision.h"
#include "nn/attempt.h"
#include "nn/fused.h"
#include "nn/image.h"
#include "tensor/assumption.h"

namespace p2o {
namespace {

// Query i sees the keys up to i.
Value CausalMask(const Value& q, const Value& k) {
  Graph& g = q.graph();
  const Value ahead = Iota(g, k.dim(1)) - Unsqueeze(Iota(g, q.dim(1)), {1});
  return Where(Greater(ahead, 0), g.Scalar(q.dtype(), -kInfinity), 0);
}

// [batch, heads, length, width], where each head of `x` serves a run of the query's heads.
Value ByHead(const Value& x, const Dim& heads) {
  RequireRank(x, 4);
  const Value moved = MoveAxis(x, 2, 1);
  const Dim run = heads / x.dim(2);
  return run.Is(1) ? moved : Gather(moved, Iota(x.graph(), heads) / run, 1);
}

Value ByAttentionOp(const Value& q, const Value& k, const Value& v, const Value& mask,
                    double scale) {
  Require(q.dtype() == DType::kFloat32 && scale != 0, "Attention takes no such operands");
  Values operands;
  for (const Value& x : {q, k, v}) {
    RequireRank(x, 4);
    Require(!Product(x.dims()).Is(0), "Attention takes no empty operand");
    operands.push_back(MoveAxis(x, 2, 1));
  }
  if (mask) {
    // onnxruntime gives zeros for a row of the lowest float, and broadcasts neither last axis.
    const double next_below_one = 1 - 0x1p-24;
    operands.push_back(Expand(mask * next_below_one, {q.dim(1), k.dim(1)}));
  }
  return q.graph().Op("Attention", operands,
                      scale < 0 ? Attributes{} : Attributes{{"scale", scale}});
}

// `mask` is added to the scores, and may be absent. A negative scale stands for the usual one.
Value Attended(const Value& q, const Value& k, const Value& v, const Value& mask, double scale) {
  Graph& g = q.graph();
  const Value whole = Attempt(g, "Attention", [&] { return ByAttentionOp(q, k, v, mask, scale); });
  if (whole) return whole;
  const Dim heads = q.dim(2);
  const Value factor =
      scale < 0 ? 1 / Sqrt(q.dim(3).Scalar(g, q.dtype())) : g.Scalar(q.dtype(), scale);
  const Value scores = MatMul(ByHead(q, heads) * factor, MoveAxis(ByHead(k, heads), 2, 3));
  const Value shares = g.Op("Softmax", {mask ? scores + mask : scores}, {{"axis", 3}});
  return MatMul(shares, ByHead(v, heads));
}

class FlashAttention : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  void Attend(const Value& q, const Value& k, const Value& v) {
    Ignore("rng_name", "nothing is dropped");
    const bool aligns_first = Attr<bool>("aligns_first", false);  // As Paddle 2's kernel does.
    Ignore("return_softmax", "a model that reads that result is refused");
    const bool drops = Attr<double>("dropout") != 0;
    Require(Attr<bool>("is_test") || !drops, "it drops out at random; save the model in eval mode");
    Value mask = OptionalInput("attn_mask");
    Require(!mask || IsFloat(mask.dtype()), "its mask is not a float");
    const bool may_hide_all = static_cast<bool>(mask);
    if (Attr<bool>("causal")) {
      // Builds of Paddle 3 differ in whether the first or the last query and key are aligned.
      const Dim misfit = aligns_first ? 0 : Distance(k.dim(1), q.dim(1));
      const Value causal = Assuming(CausalMask(q, k), misfit,
                                    "with more or fewer keys than queries, the causal mask depends "
                                    "on the build of Paddle; pass the mask as attn_mask");
      mask = mask ? mask + causal : causal;
    }
    Value out = Attended(q, k, v, mask, -1);
    if (may_hide_all) {  // A query that sees no key gets zeros.
      const Value seen = Cast(Greater(mask, -kInfinity), q.dtype());
      out = Where(Greater(Reduce("ReduceMax", seen, {-1}, true), 0), out, 0);
    }
    Output("out", MoveAxis(out, 1, 2));
  }
};

const std::string kFlashLimits = ByFormula(
    "in a file of Paddle 3, causal needs as many keys as queries, or the model fails when it runs");

class SeparateFlashAttention final : public FlashAttention {
 public:
  using FlashAttention::FlashAttention;

  void Opset7() override { Attend(Input("q"), Input("k"), Input("v")); }
};
P2O_MAPPER(SeparateFlashAttention,
           Signature({"flash_attn"}, {"q", "k", "v", "fixed_seed_offset", "attn_mask"}, {"out"},
                     kFlashLimits)
               .InFloat32());

// Its operand is [batch, length, queries per key + 2, key heads, width].
class PackedFlashAttention final : public FlashAttention {
 public:
  using FlashAttention::FlashAttention;

  void Opset7() override {
    const Value packed = Input("qkv");
    RequireRank(packed, 5);
    const Dim groups = packed.dim(2) - 2;
    const Values parts = Split(packed, 2, {groups, 1, 1});
    const Dims dims = {packed.dim(0), packed.dim(1), groups * packed.dim(3), packed.dim(4)};
    Attend(Reshape(parts[0], dims), Squeeze(parts[1], {2}), Squeeze(parts[2], {2}));
  }
};
P2O_MAPPER(PackedFlashAttention,
           Signature({"flash_attn_qkvpacked"}, {"qkv", "fixed_seed_offset", "attn_mask"}, {"out"},
                     kFlashLimits)
               .InFloat32());

class EfficientAttention final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    for (const char* name : {"cu_seqlens_q", "cu_seqlens_k", "causal_diagonal", "seqlen_k"}) {
      Require(!OptionalInput(name), "block-diagonal masks are not converted; pass a tensor");
    }
    Ignore("is_test", "the kernel drops out in either mode");
    Require(Attr<double>("dropout_p") == 0,
            "it drops out at random, even in eval mode; save the model with p=0");
    const Value q = Input("query"), k = Input("key");
    Value mask = OptionalInput("bias");
    if (Attr<bool>("causal")) mask = mask ? mask + CausalMask(q, k) : CausalMask(q, k);
    Output("out", MoveAxis(Attended(q, k, Input("value"), mask, Attr<double>("scale")), 1, 2));
  }
};
P2O_MAPPER(
    EfficientAttention,
    Signature({"memory_efficient_attention"},
              {"query", "key", "value", "bias", "cu_seqlens_q", "cu_seqlens_k", "causal_diagonal",
               "seqlen_k", "max_seqlen_q", "max_seqlen_k"},
              {"out"},
              ByFormula("no dropout or block-diagonal masks; a query that sees no key gives NaN"))
        .InFloat32());

class MaskedSoftmax final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    RequireRank(x, 4);
    const Value mask = op_name() == "fused_softmax_mask"
                           ? Input("mask")
                           : CausalMask(MoveAxis(x, 2, 1), MoveAxis(x, 3, 1));
    Output("out", g.Op("Softmax", {x + mask}, {{"axis", 3}}));
  }
};
P2O_MAPPER(MaskedSoftmax, Signature({"fused_softmax_mask", "fused_softmax_mask_upper_triangle"},
                                    {"x", "mask"}, {"out"}, "a row of only -inf gives NaN")
                              .InFloat32());

}  // namespace
}  // namespace p2o
