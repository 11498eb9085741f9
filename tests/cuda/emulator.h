// The part of CUDA that the kernels may use, for g++. Anything else fails to compile.
#pragma once

struct Dimensions {
  unsigned x;  // launches are 1-D
};
extern Dimensions threadIdx, blockIdx, blockDim, gridDim;

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ static __attribute__((section("shared_memory")))

// For the emulator's own code, whose accesses are neither checked nor interrupted.
#define UNCHECKED __attribute__((no_sanitize("thread"), noinline))

void __syncthreads();

namespace emulator {

using Word = unsigned long long;

// Waits until the whole warp is at the same line of source, and returns every lane's value.
const Word* exchange(unsigned mask, Word value, int line);

void check_access(const void* address, unsigned long size);

template <class T>
UNCHECKED T shuffle(unsigned mask, T value, unsigned source_lane, int line) {
  Word word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  const Word* lanes = exchange(mask, word, line);
  if (source_lane < 32) __builtin_memcpy(&value, lanes + source_lane, sizeof value);
  return value;
}

UNCHECKED inline unsigned ballot(unsigned mask, bool vote, int line) {
  const Word* lanes = exchange(mask, vote, line);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; lane++) votes |= unsigned(lanes[lane]) << lane;
  return votes;
}

}  // namespace emulator

#define __shfl_sync(mask, value, lane) emulator::shuffle(mask, value, (lane) % 32, __LINE__)
#define __shfl_up_sync(mask, value, distance) \
  emulator::shuffle(mask, value, threadIdx.x % 32 - (distance), __LINE__)
#define __shfl_xor_sync(mask, value, bits) \
  emulator::shuffle(mask, value, threadIdx.x % 32 ^ (bits), __LINE__)
#define __ballot_sync(mask, vote) emulator::ballot(mask, vote, __LINE__)

#define __popcll __builtin_popcountll
#define __ffsll __builtin_ffsll
#define fabs __builtin_fabs
#define __double_as_longlong(value) __builtin_bit_cast(long long, double(value))
#define __longlong_as_double(value) __builtin_bit_cast(double, (long long)(value))

// There are no atomics on floats, on purpose: their sums would depend on the order.
#define ATOMIC(name, Type, result)                       \
  UNCHECKED inline Type name(Type* target, Type value) { \
    emulator::check_access(target, sizeof value);        \
    Type old = *target;                                  \
    *target = result;                                    \
    return old;                                          \
  }
ATOMIC(atomicAdd, unsigned, old + value)
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicOr, unsigned long long, old | value)
ATOMIC(atomicMax, unsigned long long, old > value ? old : value)
ATOMIC(atomicExch, unsigned long long, value)
