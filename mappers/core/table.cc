#include "core/table.h"

#include "core/mapper.h"

namespace p2o {
namespace {

// Filled while the module loads, where an exception would end the process.
struct Registry {
  std::map<std::string, TableEntry> entries;
  std::string entered_twice;
};

Registry& TheRegistry() {
  static Registry registry;
  return registry;
}

// Returns whether any value was cast.
bool CastAll(std::vector<Slot>& slots, DType from, DType to) {
  bool any = false;
  for (Slot& slot : slots) {
    for (Value& value : slot.values) {
      if (value.dtype() != from) continue;
      value = Cast(value, to);
      any = true;
    }
  }
  return any;
}

struct PassedOver {};

std::vector<Slot> Emit(Graph& graph, PaddleOp op, const TableEntry& entry, const Rung& rung,
                       bool preferred) {
  const bool widened =
      entry.signature.in_float32 && CastAll(op.operands, DType::kFloat16, DType::kFloat32);
  const std::unique_ptr<Mapper> mapper = entry.make({graph, op, entry.signature});
  if (mapper->Prefers(rung.opset) != preferred) throw PassedOver();
  ((*mapper).*rung.emit)();
  std::vector<Slot> results = mapper->Finish();
  if (widened) CastAll(results, DType::kFloat32, DType::kFloat16);
  return results;
}

}  // namespace

Signature::Signature(Names ops, Names inputs, Names outputs, std::string limits)
    : ops(std::move(ops)),
      inputs(std::move(inputs)),
      outputs(std::move(outputs)),
      limits(std::move(limits)) {}

Signature& Signature::InFloat32() {
  in_float32 = true;
  return *this;
}

bool AddToTable(const TableEntry& entry) {
  for (const std::string& op : entry.signature.ops) {
    if (!TheRegistry().entries.emplace(op, entry).second) TheRegistry().entered_twice = op;
  }
  return true;
}

const std::map<std::string, TableEntry>& Table() {
  const Registry& registry = TheRegistry();
  if (!registry.entered_twice.empty()) {
    throw std::logic_error(registry.entered_twice + " has two entries in the mapper table");
  }
  return registry.entries;
}

Lowered Lower(Graph& graph, const PaddleOp& op) {
  const TableEntry& entry = Table().at(op.name);
  std::string reason;
  for (const bool preferred : {true, false}) {
    for (const Rung& rung : entry.rungs) {
      if (rung.opset > graph.opset()) continue;
      try {
        Lowered lowered{{}, rung.opset};
        graph.Atomically([&] { lowered.results = Emit(graph, op, entry, rung, preferred); });
        return lowered;
      } catch (const PassedOver&) {
        continue;
      } catch (const Unsupported& declined) {
        if (preferred || reason.empty()) reason = declined.what();
      }
    }
  }
  throw Unsupported(reason.empty() ? "it has no form at opset " + std::to_string(graph.opset())
                                   : reason);
}

}  // namespace p2o
