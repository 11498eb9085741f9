// What the rows add to a histogram, and how a block adds it up.

// The groups of a histogram of gradients.
struct Sums {
  i64 gradient, curvature, positives, weight;

  __device__ Sums operator+(const Sums& o) const {
    return {gradient + o.gradient, curvature + o.curvature, positives + o.positives,
            weight + o.weight};
  }
  __device__ Sums operator-(const Sums& o) const {
    return {gradient - o.gradient, curvature - o.curvature, positives - o.positives,
            weight - o.weight};
  }
  template <class Function>
  __device__ Sums each(Function function) const {
    return {function(gradient), function(curvature), function(positives), function(weight)};
  }
};

__device__ inline void atomic_add(Sums* target, const Sums& sums) {
  if (sums.gradient) atomic_add(&target->gradient, sums.gradient);
  if (sums.curvature) atomic_add(&target->curvature, sums.curvature);
  if (sums.positives) atomic_add(&target->positives, sums.positives);
  if (sums.weight) atomic_add(&target->weight, sums.weight);
}

// The derivatives of one row in one output. They are stored by row, so that one read serves
// neighbouring outputs. A curvature is below 2^29, which leaves three low bits for the truth and
// for whether the weight is 0, 1 or more. So one read mostly gives all four sums. The weight is 0
// if the row does not count.
struct __align__(8) Derived {
  int gradient;
  unsigned packed;

  __device__ static Derived of(i64 gradient, i64 curvature, i64 weight, bool is_true) {
    return {(int)gradient, unsigned(curvature << 3 | least(weight, 2) << 1 | is_true)};
  }
  __device__ Sums two_sums() const { return {gradient, packed >> 3, 0, 0}; }
  __device__ Sums sums(const int* row_weight) const {
    i64 weight = packed & 4 ? *row_weight : packed >> 1 & 1;
    return {gradient, packed >> 3, packed & 1 ? weight : 0, weight};
  }
};

// See `Amounts` in device.py.
struct Amounts {
  const int* weights;
  const Derived* derived;
  int n_outputs;
  const int* output_of;

  __device__ int n_sums() const { return n_outputs ? 4 : 1; }

  __device__ Derived at(int output, i64 row) const { return derived[row * n_outputs + output]; }
  __device__ Sums sums(int output, i64 row) const { return at(output, row).sums(weights + row); }

  // Call `work` with a function from a row to what it adds: an i64, or `Sums`.
  template <class Work>
  __device__ void of_line(i64 line, Work work) const {
    if (!n_outputs) return work([&](i64 row) -> i64 { return weights[row]; });
    int output = output_of[line];
    work([&](i64 row) { return sums(output, row); });
  }
};

// A block's counters for one line. The first `n_hot` are in shared memory until `flush`.
struct Counters {
  i64* cold;
  unsigned* hot;
  int n_hot;

  __device__ void add(i64 at, int amount) const {
    if (at >= n_hot) {
      atomic_add(&cold[at], amount);
      return;
    }
    // What a hot counter loses when it wraps goes to global memory, so 32 bits are always enough.
    i64 sum = (i64)(int)atomicAdd(&hot[at], (unsigned)amount) + amount;
    if (sum != (int)sum) atomic_add(&cold[at], sum - (int)sum);
  }

  __device__ void add(i64 position, const Sums& sums) const {
    if (sums.gradient) add(4 * position, sums.gradient);
    if (sums.curvature) add(4 * position + 1, sums.curvature);
    if (sums.positives) add(4 * position + 2, sums.positives);
    add(4 * position + 3, sums.weight);
  }

  __device__ void flush() const {
    __syncthreads();
    for (int at = threadIdx.x; at < n_hot; at += blockDim.x) {
      if (hot[at]) atomic_add(&cold[at], (int)hot[at]);
    }
  }
};
