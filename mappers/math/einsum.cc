#include "core/mapper.h"

namespace p2o {
namespace {

// A tensor with a label for each axis.
struct Term {
  Value value;
  std::string labels;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t Axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Dim Size(char label) const { return value.dim(Axis(label)); }

  Dims Sizes(const std::string& some) const {
    Dims sizes;
    for (char label : some) sizes.push_back(Size(label));
    return sizes;
  }

  Value InOrder(const std::string& order) const {
    Ints axes;
    for (char label : order) axes.push_back(Axis(label));
    return Transpose(value, axes);
  }
};

std::string Shared(const std::string& labels, const std::string& others, bool shared = true) {
  std::string found;
  for (char label : labels) {
    if ((others.find(label) != std::string::npos) == shared) found += label;
  }
  return found;
}

std::string Except(const std::string& labels, const std::string& others) {
  return Shared(labels, others, false);
}

// Replaces `count` axes from `first` by axes of `sizes`, which hold as many elements.
Value Regrouped(const Value& x, size_t first, size_t count, const Dims& sizes) {
  const auto axis = static_cast<int64_t>(first);
  if (count == 0) return Unsqueeze(x, {axis});
  if (sizes.empty()) return Squeeze(x, {axis});
  if (count == sizes.size()) return x;
  return Reshape(x, Join({Part(x.dims(), 0, axis), sizes, Part(x.dims(), first + count)}));
}

// A label that repeats selects a diagonal.
Term WithoutRepeats(Term term) {
  for (size_t i = 0; i < term.labels.size(); ++i) {
    for (size_t j; (j = term.labels.find(term.labels[i], i + 1)) != std::string::npos;) {
      const Dim size = term.value.dim(i);
      const Value square = Regrouped(MoveAxis(term.value, j, i + 1), i, 2, {size * size});
      term.value = Gather(square, Iota(square.graph(), size) * (size + 1), i);
      term.labels.erase(j, 1);
    }
  }
  return term;
}

Term SummedTo(const Term& term, const std::string& kept) {
  Ints axes;
  for (char label : Except(term.labels, kept)) axes.push_back(term.Axis(label));
  return {Reduce("ReduceSum", term.value, axes), Shared(term.labels, kept)};
}

// MatMul broadcasts the batch axes but not the summed ones, where a size of 1 must be repeated.
Term Stretched(const Term& term, const Term& other, const std::string& summed) {
  Dims sizes(term.labels.size(), 1);
  for (char label : summed) {
    const Dim own = term.Size(label);
    if (!own.known() || own.Is(1)) sizes[term.Axis(label)] = other.Size(label);
  }
  if (KnownInts(sizes) == Ints(sizes.size(), 1)) return term;
  return {Expand(term.value, sizes), term.labels};
}

// One batched MatMul, which sums the shared labels that are not `kept`.
Term Contracted(Term a, Term b, const std::string& kept) {
  a = SummedTo(a, kept + b.labels);
  b = SummedTo(b, kept + a.labels);
  const std::string both = Shared(a.labels, b.labels);
  const std::string batch = Shared(both, kept), summed = Except(both, kept);
  const std::string rows = Except(a.labels, both), columns = Except(b.labels, both);
  a = Stretched(a, b, summed);
  b = Stretched(b, a, summed);
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Value x = term.InOrder(batch + down + across);
    x = Regrouped(x, batch.size() + down.size(), across.size(), {Product(term.Sizes(across))});
    return Regrouped(x, batch.size(), down.size(), {Product(term.Sizes(down))});
  };
  Value product = MatMul(matrices(a, rows, summed), matrices(b, summed, columns));
  product = Regrouped(product, batch.size() + 1, 1, b.Sizes(columns));
  return {Regrouped(product, batch.size(), 1, a.Sizes(rows)), batch + rows + columns};
}

class Einsum final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset12() override {
    Require(!Broadcasts(), "ONNX infers wrong sizes for an Einsum that broadcasts");
    Output("out", g.Op("Einsum", operands_, {{"equation", equation_}}));
  }

  void Opset7() override {
    const std::vector<Term> terms = Terms();
    const std::string out = ResultLabels(terms);
    Term result = WithoutRepeats(terms[0]);
    for (size_t i = 1; i < terms.size(); ++i) {
      std::string kept = out;
      for (size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].labels;
      result = Contracted(result, WithoutRepeats(terms[i]), kept);
    }
    result = SummedTo(result, out);
    Require(std::is_permutation(out.begin(), out.end(), result.labels.begin(), result.labels.end()),
            kMisfit);
    Output("out", result.InOrder(out));
  }

 private:
  static constexpr char kMisfit[] = "its equation does not fit its operands";
  // The labels of the axes that "..." stands for, which line up from the back.
  static constexpr char kUnnamed[] = "0123456789";

  static std::string Spelled(std::string labels, size_t unnamed) {
    const size_t dots = labels.find("..."), most = sizeof(kUnnamed) - 1;
    if (dots == std::string::npos) return labels;
    Require(unnamed <= most, kMisfit);
    return labels.replace(dots, 3, kUnnamed + (most - unnamed));
  }

  std::vector<Term> Terms() const {
    const std::string all = equation_.substr(0, equation_.find("->")) + ",";
    std::vector<Term> terms;
    size_t begin = 0;
    for (const Value& operand : operands_) {
      const size_t end = all.find(',', begin), rank = operand.shape().size();
      Require(end != std::string::npos, kMisfit);
      const std::string given = all.substr(begin, end - begin);
      terms.push_back({operand, Spelled(given, rank + 3 - given.size())});
      Require(terms.back().labels.size() == rank, kMisfit);
      begin = end + 1;
    }
    Require(begin == all.size(), kMisfit);
    return terms;
  }

  bool Broadcasts() const {
    std::map<char, bool> is_one;
    for (const Term& term : Terms()) {
      for (size_t i = 0; i < term.labels.size(); ++i) {
        const bool one = term.value.shape()[i] == 1;
        if (is_one.emplace(term.labels[i], one).first->second != one) return true;
      }
    }
    return false;
  }

  // Without an arrow: the unnamed axes, then the labels that occur once, in order.
  std::string ResultLabels(const std::vector<Term>& terms) const {
    std::string all;
    for (const Term& term : terms) all += term.labels;
    std::string out = Shared(kUnnamed, all);
    const size_t arrow = equation_.find("->");
    if (arrow != std::string::npos) return Spelled(equation_.substr(arrow + 2), out.size());
    std::sort(all.begin(), all.end());
    for (char label : Except(all, kUnnamed)) {
      if (all.find(label) == all.rfind(label)) out += label;
    }
    return out;
  }

  const Values operands_ = InputList("x");
  const std::string equation_ = Except(Attr<std::string>("equation"), " ");
};
P2O_MAPPER(Einsum, Signature({"einsum"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
