// The kernels that make masks of rows, or read nothing but masks and weights. See contract.py.

// One word of a conjunction of literals.
__device__ inline u64 conjunction(const u64* masks, i64 n_words, i64 word, const int* literals,
                                  int n_literals) {
  u64 bits = masks[word];
  for (int k = 0; k < n_literals; k++) {
    int literal = literals[k];
    u64 mask = masks[(literal >> 1) * n_words + word];
    bits &= literal & 1 ? ~mask : mask;
  }
  return bits;
}

__device__ inline u64 word_of(const u64* masks, i64 n_words, i64 word, int literal) {
  return conjunction(masks, n_words, word, &literal, 1);
}

__device__ inline bool has_row(const u64* masks, i64 n_words, i64 row, int literal) {
  return word_of(masks, n_words, row / 64, literal) >> row % 64 & 1;
}

// A *line* is one group of one job.
__device__ inline u64 word_of_line(const u64* masks, i64 n_words, const int* table, int width,
                                   int n_groups, i64 line, i64 word) {
  const int* job = table + line / n_groups * width;
  return word_of(masks, n_words, word, job[line % n_groups]) &
         conjunction(masks, n_words, word, job + n_groups, width - n_groups);
}

// One lane's word of a line.
struct LineWord {
  i64 line, first_row;
  u64 bits;
};

// The lanes of a warp take 32 neighbouring words. `visit` is called by the whole warp, and only
// if some of the words hold a row.
template <class Visit>
__device__ inline void for_each_word(const u64* masks, i64 n_words, const int* table, int width,
                                     int n_groups, i64 n_lines, Visit visit) {
  i64 stretches = divide_up(n_words, 32);
  for (i64 task = warp_number(); task < n_lines * stretches; task += warp_count()) {
    i64 line = task / stretches, word = task % stretches * 32 + lane();
    u64 bits = 0;
    if (word < n_words) bits = word_of_line(masks, n_words, table, width, n_groups, line, word);
    if (__ballot_sync(ALL_LANES, bits != 0)) visit(LineWord{line, 64 * word, bits});
  }
}

// An instruction may read the result of an earlier one, but only in the same word. So a thread
// runs the whole program on its word, and waits for no other.
extern "C" __global__ void combine(u64* masks, i64 n_words, const int* program,
                                   i64 n_instructions, int width) {
  for (i64 word = thread_number(); word < n_words; word += thread_count()) {
    for (i64 k = 0; k < n_instructions; k++) {
      const int* instruction = program + k * width;
      masks[instruction[0] * n_words + word] =
          conjunction(masks, n_words, word, instruction + 1, width - 1);
    }
  }
}

// Draw a `sampling.stratified_sample`. A thread takes neighbouring words. Each block counts the
// rows of all the earlier blocks again, so that it need not wait for them.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
sample(u64* masks, i64 n_words, int slot, const int* literals, int n_literals, u64 seed,
       u64 one_in, i64 before) {
  auto cover = [&](i64 word) { return conjunction(masks, n_words, word, literals, n_literals); };
  i64 span = divide_up(n_words, thread_count()), earlier = 0, n_rows = 0;
  i64 first = thread_number() * span, stop = least(first + span, n_words);
  i64 first_of_block = least(first - threadIdx.x * span, n_words);
  for (i64 word = threadIdx.x; word < first_of_block; word += blockDim.x) {
    earlier += __popcll(cover(word));
  }
  for (i64 word = first; word < stop; word++) n_rows += __popcll(cover(word));
  u64 number = before + block_sums(earlier).total;
  number += block_sums(n_rows).up_to - n_rows;
  for (i64 word = first; word < stop; word++) {
    u64 drawn = 0;
    for (u64 bits = cover(word); bits; bits &= bits - 1, number++) {
      u64 place = (mix(number / one_in + seed) >> 32) * one_in >> 32;
      if (number % one_in == place) drawn |= bits & -bits;
    }
    masks[slot * n_words + word] = drawn;
  }
}

// For each of the `slots`, make a mask of just the listed rows, numbered by their places in the
// list. The steps are the strides between two masks, and between two words of one mask.
extern "C" __global__ void take_rows(const u64* masks, i64 mask_step, u64* taken, i64 taken_step,
                                     i64 word_step, const int* slots, i64 n_slots,
                                     const i64* rows, i64 n_rows) {
  i64 n_tasks = n_slots * divide_up(n_rows, 64);
  for (i64 task = thread_number(); task < n_tasks; task += thread_count()) {
    i64 slot = slots[task % n_slots], word = task / n_slots;
    u64 bits = 0;
    for (i64 at = 64 * word; at < least(64 * word + 64, n_rows); at++) {
      i64 row = rows[at];
      bits |= (masks[slot * mask_step + row / 64 * word_step] >> row % 64 & 1) << at % 64;
    }
    taken[slot * taken_step + word * word_step] = bits;
  }
}

// Add each line's weight to `totals`. If `unweighted`, the weights need not be read.
extern "C" __global__ void weigh(const u64* masks, i64 n_words, const int* table, int width,
                                 int n_groups, i64 n_lines, const int* weights, int unweighted,
                                 i64* totals, int stride) {
  for_each_word(masks, n_words, table, width, n_groups, n_lines, [&](LineWord word) {
    i64 weight = 0;
    if (unweighted) {
      weight = __popcll(word.bits);
    } else {
      for (u64 bits = word.bits; bits; bits &= bits - 1) {
        weight += weights[word.first_row + lowest_bit(bits)];
      }
    }
    weight = warp_sum(weight);
    if (lane() == 0) atomic_add(&totals[word.line * stride], weight);
  });
}

// See `Store.fold_rows`.
struct Fold {
  bool lowest;
  u64 value;

  __device__ Fold(bool lowest) : lowest(lowest), value(lowest ? ~0ull : 0) {}
  __device__ void add(u64 other) {
    value = !lowest ? value + other : other < value ? other : value;
  }
  __device__ void add_other_lanes() {
    for (int distance = 16; distance; distance /= 2) {
      add(__shfl_xor_sync(ALL_LANES, value, distance));
    }
  }
};

// Make a `sampling.sketch`. A block takes a mask, and goes through the rows by rising hash until it
// has passed `size` distinct ones. `sketches` starts as zeros.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
sketch(const u64* masks, i64 n_words, const int* literals, const i64* order, const i64* hashes,
       const int* weights, i64 n_rows, i64 size, i64* sketches) {
  __shared__ i64 in_order[BLOCK_SIZE];
  i64 *lines = sketches + 3 * size * blockIdx.x, n_distinct = 0, last_hash = -1;
  for (i64 first = 0; first < n_rows && n_distinct <= size; first += blockDim.x) {
    i64 at = first + threadIdx.x, row = at < n_rows ? order[at] : 0;
    bool is_member = at < n_rows && has_row(masks, n_words, row, literals[blockIdx.x]);
    BlockSums members = block_sums(is_member);
    if (!members.total) continue;
    i64 hash = is_member ? hashes[row] : -1, place = members.up_to - 1;
    if (is_member) in_order[place] = hash;
    __syncthreads();
    bool is_new = is_member && hash != (place ? in_order[place - 1] : last_hash);
    last_hash = in_order[members.total - 1];
    BlockSums distinct = block_sums(is_new);
    i64 rank = n_distinct + distinct.up_to - 1;
    n_distinct += distinct.total;
    if (!is_member || rank >= size) continue;
    if (is_new) lines[3 * rank] = hash;
    atomic_add(&lines[3 * rank + 1], weights[row]);
    atomic_add(&lines[3 * rank + 2], 1);
  }
  for (i64 rank = n_distinct + threadIdx.x; rank < size; rank += blockDim.x) {
    lines[3 * rank] = N_HASHES;
  }
}

// Flag the lowest keys of a mask's rows. A row without items has none.
extern "C" __global__ void flag_minima(const u64* masks, i64 n_words, int literal,
                                       const u64* minima, int n_items, u8* flags) {
  for (i64 row = thread_number(); row < 64 * n_words; row += thread_count()) {
    if (has_row(masks, n_words, row, literal) && minima[row] < n_items) flags[minima[row]] = 1;
  }
}

// Prediction: see `Coverage.tally`. A column's rules are those from `firsts[column]` up to the next
// column's, and each has a line of `covers` and a value. A thread takes a row, so a warp shares
// each word.
extern "C" __global__ void tally(const u64* covers, i64 n_words, i64 n_rows, const int* firsts,
                                 int n_columns, const int* lines, const i64* values, int highest,
                                 i64* results) {
  for (i64 task = thread_number(); task < n_columns * n_rows; task += thread_count()) {
    i64 column = task / n_rows, row = task % n_rows, result = 0;
    for (int k = firsts[column]; k < firsts[column + 1]; k++) {
      if (!(covers[lines[k] * n_words + row / 64] >> row % 64 & 1)) continue;
      result = highest ? greatest(result, values[k]) : result + values[k];
    }
    results[row * n_columns + column] = result;
  }
}
