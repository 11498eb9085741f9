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

// A *line* is one group of one job. This is one lane's word of a line.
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
    const int* job = table + line / n_groups * width;
    u64 bits = 0;
    if (word < n_words) {
      bits = word_of(masks, n_words, word, job[line % n_groups]) &
             conjunction(masks, n_words, word, job + n_groups, width - n_groups);
    }
    if (__ballot_sync(ALL_LANES, bits != 0)) visit(LineWord{line, 64 * word, bits});
  }
}

// Empty the masks that `mark` will fill.
extern "C" __global__ void blank(u64* masks, i64 n_words, const int* ranges, i64 n_ranges) {
  for (i64 k = thread_number(); k < n_ranges * n_words; k += thread_count()) {
    masks[ranges[3 * (k / n_words)] * n_words + k % n_words] = 0;
  }
}

extern "C" __global__ void mark(u64* masks, i64 n_words, const int* ranges, int blocks_a_range,
                                const i64* column_offsets, const int* column_rows) {
  const int* range = ranges + 3 * (i64)(blockIdx.x / blocks_a_range);
  u64* mask = masks + range[0] * n_words;
  i64 first = column_offsets[range[1]] + blockIdx.x % blocks_a_range * blockDim.x + threadIdx.x;
  i64 stop = column_offsets[range[2]];
  for (i64 k = first; k < stop; k += blocks_a_range * blockDim.x) {
    int row = column_rows[k];
    atomicOr(&mask[row / 64], 1ull << row % 64);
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
                                 i64* totals) {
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
    if (lane() == 0) atomic_add(&totals[word.line], weight);
  });
}

// Flag the lowest key of each row of a mask. A warp takes a word, and its rows one by one.
// `keys` goes by position.
extern "C" __global__ void row_minima(const u64* masks, i64 n_words, int literal,
                                      const i64* offsets, const int* entries, const int* keys,
                                      int n_items, u8* flags) {
  for (i64 word = warp_number(); word < n_words; word += warp_count()) {
    for (u64 bits = word_of(masks, n_words, word, literal); bits; bits &= bits - 1) {
      i64 row = 64 * word + lowest_bit(bits), stop = offsets[row + 1];
      int lowest = n_items;
      for (i64 entry = offsets[row] + lane(); entry < stop; entry += 32) {
        lowest = least(lowest, keys[entries[entry]]);
      }
      for (int distance = 16; distance; distance /= 2) {
        lowest = least(lowest, __shfl_xor_sync(ALL_LANES, lowest, distance));
      }
      if (lane() == 0) flags[lowest] = 1;
    }
  }
}

// See `Backend.partition`. A warp takes a word, and its rows one by one. Each part's word is
// written by one lane alone.
extern "C" __global__ void partition(u64* masks, i64 n_words, const int* slots, int n_parts,
                                     i64 seed, const i64* offsets, i64 n_rows, const int* entries,
                                     const int* item_at) {
  for (i64 word = warp_number(); word < n_words; word += warp_count()) {
    for (int part = lane(); part < n_parts; part += 32) masks[slots[part] * n_words + word] = 0;
    for (i64 row = 64 * word; row < least(64 * word + 64, n_rows); row++) {
      u64 sum = 0;
      for (i64 entry = offsets[row] + lane(); entry < offsets[row + 1]; entry += 32) {
        sum += mix(item_at[entries[entry]] + seed + 1);
      }
      for (int distance = 16; distance; distance /= 2) {
        sum += __shfl_xor_sync(ALL_LANES, sum, distance);
      }
      int part = (mix(sum) >> 32) * n_parts >> 32;
      if (lane() == part % 32) masks[slots[part] * n_words + word] |= 1ull << row % 64;
    }
  }
}
