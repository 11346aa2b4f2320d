// Lists whose length depends on the data: filtering, ranking and collecting them. From opset 11.
#pragma once

#include "core/layout.h"

namespace p2o {

// Where a 1-D mask is true, in rising order.
Value Positions(const Value& mask);
// A 0-D bool.
Value IsNotEmpty(const Value& list);
// The positions of the `most` largest keys, largest first; of equal keys, the earlier one first.
// A negative `most` ranks them all.
Value Best(const Value& keys, int64_t most = -1);
// The first `most` items, or all if `most` is negative.
Value Leading(const Value& list, int64_t most);
Value EmptyList(Graph& g, DType dtype, const Ints& item_shape = {});
// The length as a list of one int32, as Paddle counts an image's boxes.
Value CountOf(const Value& list);
// Where each of the runs of these lengths begins, and then where the last one ends.
Value RunBounds(const Value& lengths);

// Calls `make` with 0, 1 ... count - 1 as 0-D tensors, and appends what it returns to `empty`.
Values Collect(const Dim& count, const Values& empty,
               const std::function<Values(const Value& number)>& make);

// Whether a Loop can append to a list. If not, lists have a fixed length and a count.
inline bool ListsCanGrow(const Graph& g) { return !g.HasQuirk("varying_loop_shapes"); }

// As Collect, where `make` returns lists of one fixed length, and last the 0-D number of their real
// rows. The result's last list holds those numbers, as int32.
Values CollectCounted(Graph& g, const Dim& count,
                      const std::function<Values(const Value& number)>& make);

// Which entries of an axis of g.WithPadding(x) are those of `x`.
Value IsReal(const Value& x, int64_t axis);

// The number of flags that are set along an axis, as int32.
Value CountTrue(const Value& flags, int64_t axis);

// The positions in block `number` of a list that is cut into blocks of `size`.
Value BlockPositions(const Value& number, int64_t size, const Dim& length);

}  // namespace p2o
