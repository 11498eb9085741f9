// Preparing the matrix, once a fit. A block takes a tile of entries wherever the rows end, so
// the lengths of the rows do not matter.
//
// An item's *position* is its place in order of falling frequency. The first HOT_ITEMS
// positions take most of the entries, and are counted in shared memory.

struct Tile {
  i64 start, stop;
};

__device__ inline Tile own_tile(i64 n_entries) {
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

// How many rows have each item. Positions are not known yet, so the lowest items stand in for
// the hot ones. In a table, whose few items would be the most contended, that is all of them.
extern "C" __global__ void count_frequencies(const int* items, i64 n_entries, int n_items,
                                             unsigned* frequencies) {
  __shared__ unsigned hot[HOT_ITEMS];
  int n_hot = least(n_items, HOT_ITEMS);
  clear_hot(hot, n_hot);
  Tile tile = own_tile(n_entries);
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
  Tile tile = own_tile(n_entries);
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
