#include "core/mapper.h"
#include "detection/boxes.h"
#include "detection/lists.h"

namespace p2o {
namespace {

class DistributeFpnProposals final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    constexpr int64_t kFarthestLevel = 64;
    RequireShape(rois_, "fpn_rois", 2, 4);
    RequireCounts(counts_, "rois_num");
    Require(-kFarthestLevel <= min_level_ && min_level_ <= max_level_ &&
                max_level_ <= kFarthestLevel && refer_scale_ > 0,
            "its levels or refer_scale are out of range");
    const Value bounds = RunBounds(counts_);
    const Value rois = Slice(rois_, 0, 0, Dim(Slice(bounds, 0, -1, INT64_MAX)));
    const Value area = Area(rois, units_);

    Values boxes, counts;
    Value restore = Full(g, area.dims(), DType::kInt64, 0);
    Dim earlier_levels = 0;
    Value left = Full(g, area.dims(), DType::kBool, 1);
    for (int64_t level = min_level_; level <= max_level_; ++level) {
      Value here = left;
      if (level < max_level_) {
        left = Greater(area, area.dtype() == DType::kFloat64 ? LargestArea<double>(level)
                                                             : LargestArea<float>(level));
        here = And(here, Not(left));
      }
      boxes.push_back(Gather(rois, Positions(here)));
      const Value place = g.Op("CumSum", {Cast(here, DType::kInt64), g.Scalar(DType::kInt64, 0)});
      restore = Where(here, place + (earlier_levels - 1), restore);
      earlier_levels = earlier_levels + boxes.back().dim(0);
      const Value before = Cast(Gather(RunBounds(here), bounds), DType::kInt32);
      counts.push_back(Slice(before, 0, 1, INT64_MAX) - Slice(before, 0, 0, -1));
    }
    OutputList("rois", boxes);
    OutputList("counts", counts);
    Output("restore_index", Unsqueeze(Cast(restore, DType::kInt32), {1}));
  }

 private:
  // The largest area that Paddle's formula puts on `level` or below, by bisection. Comparing with
  // it leaves no box on a boundary to the rounding of a runtime's Sqrt and Log.
  template <typename T>
  double LargestArea(int64_t level) const {
    const auto is_above = [&](T area) {
      const T ratio = std::sqrt(area) / static_cast<T>(refer_scale_) + static_cast<T>(1e-6);
      return std::floor(std::log2(ratio) + static_cast<T>(refer_level_)) > static_cast<T>(level);
    };
    T low = 0, high = std::numeric_limits<T>::max();
    if (is_above(low)) return -1;
    for (T middle = high / 2; low < middle && middle < high; middle = low + (high - low) / 2) {
      (is_above(middle) ? high : low) = middle;
    }
    return low;
  }

  const Value rois_ = Input("fpn_rois"), counts_ = OptionalInput("rois_num");
  const int64_t min_level_ = Attr<int64_t>("min_level"), max_level_ = Attr<int64_t>("max_level");
  const int64_t refer_level_ = Attr<int64_t>("refer_level");
  const int64_t refer_scale_ = Attr<int64_t>("refer_scale");
  const Units units_ = PixelsIf(Attr<bool>("pixel_offset"));
};
P2O_MAPPER(DistributeFpnProposals, Signature({"distribute_fpn_proposals"}, {"fpn_rois", "rois_num"},
                                             {"rois", "counts", "restore_index"}, "needs rois_num")
                                       .InFloat32());

}  // namespace
}  // namespace p2o
