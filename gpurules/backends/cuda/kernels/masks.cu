// Masks of rows: making them, and the operations that need nothing else. See contract.py.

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

// Flag the lowest keys of a mask's rows. A row without items has none.
extern "C" __global__ void flag_minima(const u64* masks, i64 n_words, int literal,
                                       const u64* minima, int n_items, u8* flags) {
  for (i64 row = thread_number(); row < 64 * n_words; row += thread_count()) {
    if (has_row(masks, n_words, row, literal) && minima[row] < n_items) flags[minima[row]] = 1;
  }
}
