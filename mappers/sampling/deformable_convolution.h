// Deformable convolution in ops that every opset has.
#pragma once

#include "sampling/pixel_table.h"

namespace p2o {

// A slot is one kernel tap of one offset group, in the order of the mask's channels.
struct DeformableConvolution {
  Value x, offset, filter, mask;  // The mask may be absent.
  Ints strides, paddings, dilations;
  int64_t groups, offset_groups;

  Dims OutputDims() const;
  // Samples every slot for a tile of output pixels, or for all, then contracts with the filter.
  Value ByGather() const;
  // Likewise with GridSample. It keeps the channels first, which suits narrow offset groups.
  Value ByGridSample() const;

 private:
  int64_t Kernel(int64_t axis) const;
  int64_t KernelTaps() const;
  int64_t Slots() const { return offset_groups * KernelTaps(); }

  Value Coordinates(int64_t axis) const;
  Value Anchors(int64_t axis) const;
  Value AllCoordinates(const Value& gain, const Value& shift) const;
  Value SampleGrid(Value grid, const Value& shares) const;
  Value ByOneGather() const;
  Value ContractAtOnce(const Value& samples) const;
  Value ContractColumns(const Value& samples, const Dim& pixels) const;
  Value SlotsFirst(const Value& by_image) const;
  Taps TapsIn(const PixelTable& table) const;
  Dim Positions() const { return x.dim(0) * offset.dim(2) * offset.dim(3); }
  Values RowsInLoop() const;
  Values InTiles(int64_t most_tiles) const;
  Value FilterBySlot() const;
  Value ContractRows(const Value& samples) const;
  Values ContractInRuns(const Values& tiles, int64_t most_runs) const;
  Value ContractPlanes(const Value& samples) const;
};

}  // namespace p2o
