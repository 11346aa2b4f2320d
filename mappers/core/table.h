// The mapper table: which class converts which Paddle op.
#pragma once

#include "core/paddle_op.h"

namespace p2o {

class Mapper;

using Names = std::vector<std::string>;

// What a mapper says of itself in its table entry.
struct Signature {
  Signature(Names ops, Names inputs, Names outputs, std::string limits = "");
  // Float16 operands are widened and the results narrowed again: for ops that compute coordinates.
  Signature& InFloat32();

  Names ops;      // The Paddle ops that share this mapper.
  Names inputs;   // In the order of the PIR op.
  Names outputs;  // Likewise.
  std::string limits;
  bool in_float32 = false;
};

struct MapperContext {
  Graph& graph;
  const PaddleOp& op;
  const Signature& signature;
};

struct Rung {
  int opset;
  void (Mapper::*emit)();
};

struct TableEntry {
  Signature signature;
  std::vector<Rung> rungs;  // Highest first.
  std::unique_ptr<Mapper> (*make)(const MapperContext&);
};

bool AddToTable(const TableEntry& entry);
const std::map<std::string, TableEntry>& Table();

struct Lowered {
  std::vector<Slot> results;
  int rung;
};

// Walks down the op's ladder from the graph's opset to the first rung that does not decline, by
// the preferred rungs first.
Lowered Lower(Graph& graph, const PaddleOp& op);

}  // namespace p2o
