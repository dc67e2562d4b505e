// Where a centre lies, for searches that round it. Follows the code of a `Centres` view.

struct Interval {
  double low;
  double high;
};

// Column k of a slot's centre, measured from `origin`. The interval covers its own rounding and that of the view: the
// difference that the view computes for two slots is the exact difference of a number from each one's interval.
__device__ inline Interval locate(const Centres& view, int slot, int k, double origin) {
  double point = point_of(view, slot)[k] - origin, offset = HAS_OFFSETS ? offsets_of(view, slot)[k] : 0.0;
  double centre = point + offset, doubt = (fabs(point) + fabs(offset)) * 0x1p-50;
  return {centre - doubt, centre + doubt};
}

// A view without them acts as if every slot had these.
__device__ inline double spread_of(const Centres& view, int slot) { return view.spread ? view.spread[slot] : 0.0; }
__device__ inline double divisor_of(const Centres& view, int slot) { return view.divisor ? view.divisor[slot] : 0.5; }
