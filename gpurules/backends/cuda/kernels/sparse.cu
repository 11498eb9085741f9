// The kernels of `SparseStore` in stores.py, apart from the counting in count.cu. The first two
// prepare the matrix, once for each fit. Their blocks take tiles of entries wherever the rows end,
// so the lengths of the rows do not matter.
//
// An item's *position* is its place in order of falling frequency. The first HOT_ITEMS
// positions take most of the entries, and are counted in shared memory.

struct Tile {
  i64 start, stop;
};

__device__ inline Tile tile_of_block(i64 n_entries) {
  i64 start = (i64)blockIdx.x * TILE_ENTRIES;
  return {start, least(start + TILE_ENTRIES, n_entries)};
}

// The row that holds an entry, given that it is one of the rows from `low` to `high`.
__device__ inline i64 row_of(const i64* offsets, i64 entry, i64 low, i64 high) {
  while (low < high) {
    i64 middle = (low + high + 1) / 2;
    if (offsets[middle] <= entry) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

// Count the rows that have each item. Positions are not known yet, so the lowest items get the
// counters in shared memory. A table's few items would be the most contended, and all of them fit
// there.
extern "C" __global__ void count_frequencies(const int* items, i64 n_entries, int n_items,
                                             unsigned* frequencies) {
  __shared__ unsigned hot[HOT_ITEMS];
  int n_hot = least(n_items, HOT_ITEMS);
  clear_hot(hot, n_hot);
  Tile tile = tile_of_block(n_entries);
  for (i64 entry = tile.start + threadIdx.x; entry < tile.stop; entry += blockDim.x) {
    int item = items[entry];
    if (item < n_hot) {
      atomicAdd(&hot[item], 1u);
    } else {
      atomicAdd(&frequencies[item], 1u);
    }
  }
  __syncthreads();
  for (int item = threadIdx.x; item < n_hot; item += blockDim.x) {
    if (hot[item]) atomicAdd(&frequencies[item], hot[item]);
  }
}

// Write each entry's position to `entries`, which may be `items` itself, and its row to its
// column. `column_starts` and `filled`, which starts as zeros, go by position.
extern "C" __global__ void transpose(const i64* offsets, i64 n_rows, const int* items,
                                     i64 n_entries, int n_items, const int* position_of,
                                     const i64* column_starts, unsigned* filled, int* entries,
                                     int* column_rows) {
  __shared__ unsigned hot[HOT_ITEMS];
  int n_hot = least(n_items, HOT_ITEMS);
  clear_hot(hot, n_hot);
  Tile tile = tile_of_block(n_entries);
  for (i64 entry = tile.start + threadIdx.x; entry < tile.stop; entry += blockDim.x) {
    int position = position_of[items[entry]];
    entries[entry] = position;
    if (position < n_hot) atomicAdd(&hot[position], 1u);
  }
  __syncthreads();

  // One global atomic reserves the tile's whole stretch of a hot column.
  for (int position = threadIdx.x; position < n_hot; position += blockDim.x) {
    if (hot[position]) hot[position] = atomicAdd(&filled[position], hot[position]);
  }
  __syncthreads();

  i64 row = row_of(offsets, tile.start, 0, n_rows - 1);
  i64 last_row = row_of(offsets, tile.stop - 1, row, n_rows - 1);
  for (i64 entry = tile.start + threadIdx.x; entry < tile.stop; entry += blockDim.x) {
    int position = entries[entry];
    unsigned place =
        position < n_hot ? atomicAdd(&hot[position], 1u) : atomicAdd(&filled[position], 1u);
    row = row_of(offsets, entry, row, last_row);
    column_rows[column_starts[position] + place] = row;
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

// The column that holds an entry, given that it is `low` or a later one. It is mostly near, though
// a sample leaves many columns empty, so the search widens from there.
__device__ inline i64 column_holding(const i64* offsets, i64 entry, i64 low, i64 n_items) {
  i64 high = low;
  for (i64 step = 1; offsets[high + 1] <= entry; step *= 2) {
    low = high + 1;
    high = least(high + step, n_items - 1);
  }
  return row_of(offsets, entry, low, high);
}

// `count` for lines that have all the rows of their outputs, in one pass over the columns. A thread
// sums a stretch of entries in registers. Neighbouring lanes take the same stretch for neighbouring
// lines, so they share each entry, and read their derivatives side by side.
extern "C" __global__ void sum_columns(i64 n_lines, const int* weights, const Derived* derived,
                                       int n_outputs, const int* output_of,
                                       const i64* column_offsets, const int* column_rows,
                                       const int* position_of, const i64* n_frequent,
                                       int skips_rare, Sums* counts, int n_items) {
  Amounts amounts = {weights, derived, n_outputs, output_of};
  i64 start = column_offsets[0], end = column_offsets[n_items];
  i64 n_tasks = n_lines * divide_up(end - start, STRETCH);
  i64 n_counted = skips_rare ? *n_frequent : n_items;
  for (i64 task = thread_number(); task < n_tasks; task += thread_count()) {
    i64 line = task % n_lines, entry = start + task / n_lines * STRETCH, item = -1;
    int output = output_of[line];
    for (i64 stop = least(entry + STRETCH, end); entry < stop;) {
      item = column_holding(column_offsets, entry, item + 1, n_items);
      i64 last = least(column_offsets[item + 1], stop), position = position_of[item];
      if (position < n_counted) {
        Sums sums = {};
        for (; entry < last; entry++) sums = sums + amounts.sums(output, column_rows[entry]);
        atomic_add(&counts[line * n_items + position], sums);
      }
      entry = last;
    }
  }
}

// A warp takes one of the listed rows, and copies its items to where `taken_offsets` says.
extern "C" __global__ void take_entries(const i64* offsets, const int* entries, const int* item_at,
                                        const i64* rows, i64 n_rows, const i64* taken_offsets,
                                        int* items) {
  for (i64 at = warp_number(); at < n_rows; at += warp_count()) {
    i64 shift = offsets[rows[at]] - taken_offsets[at], stop = taken_offsets[at + 1];
    for (i64 entry = taken_offsets[at] + lane(); entry < stop; entry += 32) {
      items[entry] = item_at[entries[entry + shift]];
    }
  }
}

// A warp takes a word, and its rows one by one.
extern "C" __global__ void fold_entries(const u64* masks, i64 n_words, int literal,
                                        const u64* values, int lowest, u64* folded,
                                        const i64* offsets, const int* entries) {
  for (i64 word = warp_number(); word < n_words; word += warp_count()) {
    for (u64 bits = word_of(masks, n_words, word, literal); bits; bits &= bits - 1) {
      i64 row = 64 * word + lowest_bit(bits), stop = offsets[row + 1];
      Fold fold(lowest);
      for (i64 entry = offsets[row] + lane(); entry < stop; entry += 32) {
        fold.add(values[entries[entry]]);
      }
      fold.add_other_lanes();
      if (lane() == 0) folded[row] = fold.value;
    }
  }
}
