// A scattered minimum in float64, which has no atomic instruction.

// One thread for each of `count` values, which lowers least[places[i]] to values[i]. Read as signed integers, doubles
// with a clear sign bit are in order and above all the others; read as unsigned, the others come last, in reverse.
extern "C" __global__ void __launch_bounds__(256)
minimum_at(double* least, const int* places, const double* values, int count) {
  i64 i = thread_in_grid();
  if (i >= count) return;
  i64 bits = __double_as_longlong(values[i]);
  if (bits >= 0) atomicMin((i64*)least + places[i], bits);
  else atomicMax((u64*)least + places[i], (u64)bits);
}
