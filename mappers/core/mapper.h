// The base of every op mapper, and all that a mapper's file needs to include.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/layout.h"
#include "core/table.h"

// clang-format off
#define P2O_FOR_EACH_OPSET(DO) \
  DO(21) DO(20) DO(19) DO(18) DO(17) DO(16) DO(15) DO(14) DO(13) DO(12) DO(11) DO(10) DO(9) DO(8) DO(7)
// clang-format on

namespace p2o {

class Mapper {
 public:
  explicit Mapper(const MapperContext& context);
  virtual ~Mapper() = default;

  // The ladder, Opset21() down to Opset7(). Override a rung only where the graph differs. A rung
  // declines by throwing Unsupported, as the graph does for an op that the target lacks.
#define P2O_DECLARE_RUNG(N) \
  virtual void Opset##N() {}
  P2O_FOR_EACH_OPSET(P2O_DECLARE_RUNG)
#undef P2O_DECLARE_RUNG

  // Whether a rung is the form to take here, given that it is right. One that is not is tried only
  // after all the others have declined.
  virtual bool Prefers(int /*rung*/) const { return true; }

  // The results, once every attribute has been read and every used result set.
  std::vector<Slot> Finish() const;

 protected:
  struct Ignored {};

  const std::string& op_name() const { return op_.name; }

  Value Input(const std::string& name) const;
  Value OptionalInput(const std::string& name) const;  // Tests false when absent.
  Values InputList(const std::string& name) const;     // Empty when absent.
  // Integers given as one tensor or as a list of 0-D and 1-D tensors. Empty when absent.
  Dims InputDims(const std::string& name) const;
  // The same, for integers that must be known at export time.
  Ints InputInts(const std::string& name) const;

  template <typename T>
  T Attr(const std::string& name) {
    return AttributeAs<T>(name, ReadAttribute(name));
  }
  // For an attribute that only some versions of Paddle write.
  template <typename T>
  T Attr(const std::string& name, T absent) {
    return op_.attributes.count(name) ? Attr<T>(name) : absent;
  }
  // An attribute that is neither read nor ignored by name stops the export.
  Ignored Ignore(const std::string& name, const char* why);

  bool IsUsed(const std::string& output) const;
  void Output(const std::string& name, const Value& value);
  void OutputList(const std::string& name, const Values& values);

  Graph& g;

 private:
  const PaddleOp::Attribute& ReadAttribute(const std::string& name);

  const PaddleOp& op_;
  const Signature& signature_;
  std::set<std::string> attributes_read_;
  std::vector<Slot> results_;
};

// The rungs are the methods that M overrides, so they cannot disagree with its code.
template <typename M>
TableEntry MakeEntry(const Signature& signature) {
  TableEntry entry{signature, {}, [](const MapperContext& context) {
                     return std::unique_ptr<Mapper>(new M(context));
                   }};
#define P2O_FIND_RUNG(N)                                                     \
  if constexpr (!std::is_same_v<decltype(&M::Opset##N), void (Mapper::*)()>) \
    entry.rungs.push_back({N, &Mapper::Opset##N});
  P2O_FOR_EACH_OPSET(P2O_FIND_RUNG)
#undef P2O_FIND_RUNG
  return entry;
}

}  // namespace p2o

// A mapper's entry in the table: P2O_MAPPER(Relu, Signature({"relu"}, {"x"}, {"out"}));
#define P2O_MAPPER(Class, ...) \
  [[maybe_unused]] const bool kEntered##Class = AddToTable(MakeEntry<Class>(__VA_ARGS__))
