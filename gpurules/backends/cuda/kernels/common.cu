// What all kernels share. source.py joins these files into one source, after the constants
// that they have in common with Python. NVRTC has no standard headers, so nothing is included.
//
// Launches are 1-D, blocks are whole warps, and anything that can pass 2^31 is an i64.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned char u8;

constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return (i64)gridDim.x * blockDim.x; }
__device__ inline i64 warp_number() { return thread_number() / 32; }
__device__ inline i64 warp_count() { return thread_count() / 32; }

__device__ inline i64 least(i64 a, i64 b) { return a < b ? a : b; }
__device__ inline i64 greatest(i64 a, i64 b) { return a > b ? a : b; }
__device__ inline i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
__device__ inline int lowest_bit(u64 bits) { return __ffsll(bits) - 1; }

// Add atomically, and return the old value. CUDA's own 64-bit addition is unsigned only.
__device__ inline i64 atomic_add(i64* target, i64 value) {
  return atomicAdd((u64*)target, (u64)value);
}

// The sum over this lane and the lanes before it.
__device__ inline i64 running_sum(i64 value) {
  for (int distance = 1; distance < 32; distance *= 2) {
    i64 earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() >= distance) value += earlier;
  }
  return value;
}

__device__ inline i64 from_last_lane(i64 value) { return __shfl_sync(ALL_LANES, value, 31); }
__device__ inline i64 warp_sum(i64 value) { return from_last_lane(running_sum(value)); }

struct BlockSums {
  i64 up_to, total;
};

// The sums over this thread and those before it, and over the whole block, which must all call it.
static __device__ BlockSums block_sums(i64 value) {
  __shared__ i64 by_warp[BLOCK_SIZE / 32];
  BlockSums sums = {running_sum(value), 0};
  if (lane() == 31) by_warp[threadIdx.x / 32] = sums.up_to;
  __syncthreads();
  for (int warp = 0; warp < BLOCK_SIZE / 32; warp++) {
    sums.total += by_warp[warp];
    if (warp < threadIdx.x / 32) sums.up_to += by_warp[warp];
  }
  __syncthreads();
  return sums;
}

// The SplitMix64 hash, as in `sampling.mix`.
__device__ inline u64 mix(u64 x) {
  x *= 0x9E3779B97F4A7C15ull;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
  x = (x ^ x >> 27) * 0x94D049BB133111EBull;
  return x ^ x >> 31;
}

// Zero a block's counters in shared memory.
template <class Counter>
__device__ inline void clear_hot(Counter* hot, int n_hot) {
  for (int k = threadIdx.x; k < n_hot; k += blockDim.x) hot[k] = 0;
  __syncthreads();
}

// This follows logarithm.py operation for operation. Without fused multiply-add, it gives the same
// bits. CuPy's -ftz option flushes only 32-bit floats, and the kernels have none.
__device__ inline double ln(double x) {
  i64 bits = __double_as_longlong(x);
  i64 exponent = (bits - __double_as_longlong(SQRT_HALF)) >> 52;
  double mantissa = __longlong_as_double(bits - exponent * (1ll << 52));
  double s = (mantissa - 1.0) / (mantissa + 1.0);
  double z = s * s;
  double tail = 1.0 / 11 + z * (1.0 / 13 + z * (1.0 / 15 + z * (1.0 / 17 + z * (1.0 / 19))));
  double atanh_over_s =
      1.0 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * tail))));
  return (double)exponent * LN2 + 2.0 * s * atanh_over_s;
}
