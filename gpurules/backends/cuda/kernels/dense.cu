// The kernels of `ByteStore` and `BitStore` in stores.py. Neither lists the rows of a cover.

// These kernels keep a byte for each cell. `starts` has each column's first item, and then the
// number of items.

extern "C" __global__ void store_bytes(u8* cells, int n_columns, const int* starts,
                                       const int* column_of, const int* items, i64 first_entry,
                                       i64 n_entries) {
  for (i64 k = thread_number(); k < n_entries; k += thread_count()) {
    int item = items[k], column = column_of[item];
    cells[(first_entry + k) / n_columns * n_columns + column] = item - starts[column];
  }
}

// A warp makes a word. Neighbouring warps take the same rows, which are then read only once.
extern "C" __global__ void mark_bytes(u64* masks, i64 n_words, const int* ranges, i64 n_ranges,
                                      i64 n_rows, const u8* cells, int n_columns,
                                      const int* starts, const int* column_of) {
  for (i64 task = warp_number(); task < n_ranges * n_words; task += warp_count()) {
    const int* range = ranges + task % n_ranges * 3;
    int column = column_of[range[1]], low = range[1] - starts[column];
    int high = range[2] - starts[column];
    auto half = [&](i64 row) -> u64 {
      int cell = row < n_rows ? cells[row * n_columns + column] : -1;
      return __ballot_sync(ALL_LANES, low <= cell && cell < high);
    };
    i64 word = task / n_ranges;
    u64 bits = half(64 * word + lane());
    bits |= half(64 * word + 32 + lane()) << 32;
    if (lane() == 0) masks[range[0] * n_words + word] = bits;
  }
}

// A block counts a `band` of columns, whose counters fit its shared memory, in a share of one
// line's rows. A thread takes a word, so all lanes have work however few rows the cover keeps.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
count_bytes(const u64* masks, i64 n_words, const int* table, int width, int n_groups, i64 n_lines,
            const int* weights, const Derived* derived, int n_outputs, const int* output_of,
            const u8* cells, int n_columns, const int* starts, i64* counts, int n_items, int band,
            int n_shares) {
  __shared__ unsigned hot[HOT_ITEMS];
  Amounts amounts = {weights, derived, n_outputs, output_of};
  i64 line = blockIdx.x % n_lines, share = blockIdx.x / n_lines % n_shares;
  int first = blockIdx.x / n_lines / n_shares * band, stop = least(first + band, n_columns);
  int base = starts[first], n_sums = amounts.n_sums();
  int n_hot = least((starts[stop] - base) * n_sums, HOT_ITEMS);
  Counters counters = {counts + (line * n_items + base) * n_sums, hot, n_hot};
  clear_hot(hot, n_hot);
  amounts.of_line(line, [&](auto of_row) {
    i64 n_threads = n_shares * blockDim.x;
    for (i64 word = share * blockDim.x + threadIdx.x; word < n_words; word += n_threads) {
      u64 bits = word_of_line(masks, n_words, table, width, n_groups, line, word);
      for (; bits; bits &= bits - 1) {
        i64 row = 64 * word + lowest_bit(bits);
        auto amount = of_row(row);
        for (int column = first; column < stop; column++) {
          counters.add(starts[column] - base + cells[row * n_columns + column], amount);
        }
      }
    }
  });
  counters.flush();
}

extern "C" __global__ void fold_bytes(const u64* masks, i64 n_words, int literal, const u64* values,
                                      int lowest, u64* folded, const u8* cells, int n_columns,
                                      const int* starts) {
  for (i64 row = thread_number(); row < 64 * n_words; row += thread_count()) {
    if (!has_row(masks, n_words, row, literal)) continue;
    Fold fold(lowest);
    for (int column = 0; column < n_columns; column++) {
      fold.add(values[starts[column] + cells[row * n_columns + column]]);
    }
    folded[row] = fold.value;
  }
}

// These kernels keep a bit for each cell. The cells start as zeros.

extern "C" __global__ void store_bits(u64* cells, int n_items, const i64* offsets, i64 n_rows,
                                      const int* items, i64 first_entry, i64 n_entries) {
  for (i64 k = thread_number(); k < n_entries; k += thread_count()) {
    i64 row = row_of(offsets, first_entry + k, 0, n_rows - 1);
    atomicOr(&cells[row / 64 * n_items + items[k]], 1ull << row % 64);
  }
}

extern "C" __global__ void mark_bits(u64* masks, i64 n_words, const int* ranges, i64 n_ranges,
                                     const u64* cells, int n_items) {
  for (i64 task = thread_number(); task < n_ranges * n_words; task += thread_count()) {
    const int* range = ranges + task / n_words * 3;
    i64 word = task % n_words;
    u64 bits = 0;
    for (int item = range[1]; item < range[2]; item++) bits |= cells[word * n_items + item];
    masks[range[0] * n_words + word] = bits;
  }
}

// A thread sums one item of one line over a `span` of words, in registers. The lanes of a warp
// mostly share the line's words, so they skip the empty ones together.
extern "C" __global__ void count_bits(const u64* masks, i64 n_words, const int* table, int width,
                                      int n_groups, i64 n_lines, const int* weights,
                                      const Derived* derived, int n_outputs, const int* output_of,
                                      const u64* cells, int n_items, i64* counts, int span) {
  Amounts amounts = {weights, derived, n_outputs, output_of};
  i64 n_counts = n_lines * n_items, n_tasks = n_counts * divide_up(n_words, span);
  for (i64 task = thread_number(); task < n_tasks; task += thread_count()) {
    i64 at = task % n_counts, line = at / n_items, item = at % n_items;
    i64 first = task / n_counts * span, stop = least(first + span, n_words);
    amounts.of_line(line, [&](auto of_row) {
      decltype(of_row(0)) sum = {};
      for (i64 word = first; word < stop; word++) {
        u64 bits = word_of_line(masks, n_words, table, width, n_groups, line, word);
        if (bits) bits &= cells[word * n_items + item];
        for (; bits; bits &= bits - 1) sum = sum + of_row(64 * word + lowest_bit(bits));
      }
      atomic_add((decltype(sum)*)counts + at, sum);
    });
  }
}

// A warp takes a row.
extern "C" __global__ void fold_bits(const u64* masks, i64 n_words, int literal, const u64* values,
                                     int lowest, u64* folded, const u64* cells, int n_items) {
  for (i64 row = warp_number(); row < 64 * n_words; row += warp_count()) {
    if (!has_row(masks, n_words, row, literal)) continue;
    Fold fold(lowest);
    for (i64 item = lane(); item < n_items; item += 32) {
      if (cells[row / 64 * n_items + item] >> row % 64 & 1) fold.add(values[item]);
    }
    fold.add_other_lanes();
    if (lane() == 0) folded[row] = fold.value;
  }
}
