// Per-item counts of a batch of lines. The host does not know how large the covers are, so
// `gather` measures them and `count` shares out its blocks by what was measured.

// A row, or at most PIECE_ENTRIES of a long one, so that no row holds up the rest.
struct __align__(16) Piece {
  i64 start;
  int length, row;
};

// What a line holds. One more Size after the last line has the entries of the whole batch.
struct Size {
  i64 weight, pieces, entries;
};

// List the pieces of each line, in any order, and add up its Size, which starts as zeros.
// Each line has room for `capacity` pieces.
extern "C" __global__ void gather(const u64* masks, i64 n_words, const int* table, int width,
                                  int n_groups, i64 n_lines, const int* weights,
                                  const i64* offsets, Piece* pieces, i64 capacity, Size* sizes) {
  for_each_word(masks, n_words, table, width, n_groups, n_lines, [&](LineWord word) {
    Size own = {0, 0, 0};
    for (u64 bits = word.bits; bits; bits &= bits - 1) {
      i64 row = word.first_row + lowest_bit(bits), length = offsets[row + 1] - offsets[row];
      own.weight += weights[row];
      own.pieces += divide_up(length, PIECE_ENTRIES);
      own.entries += length;
    }

    // The last lane holds the warp's sums, and reserves room for all its pieces.
    Size sum = {running_sum(own.weight), running_sum(own.pieces), running_sum(own.entries)};
    i64 reserved = 0;
    if (lane() == 31) {
      reserved = atomic_add(&sizes[word.line].pieces, sum.pieces);
      atomic_add(&sizes[word.line].weight, sum.weight);
      atomic_add(&sizes[word.line].entries, sum.entries);
      atomic_add(&sizes[n_lines].entries, sum.entries);
    }

    Piece* next =
        pieces + word.line * capacity + from_last_lane(reserved) + sum.pieces - own.pieces;
    for (u64 bits = word.bits; bits; bits &= bits - 1) {
      i64 row = word.first_row + lowest_bit(bits), stop = offsets[row + 1];
      for (i64 start = offsets[row]; start < stop; start += PIECE_ENTRIES) {
        *next++ = Piece{start, (int)least(stop - start, PIECE_ENTRIES), (int)row};
      }
    }
  });
}

// The threads that work on one line. A *subwarp* of neighbouring lanes reads a piece together:
// a whole warp where rows are long, and a few lanes in a narrow table.
struct Crew {
  int member, size, subwarp;
};

// `visit` is given a position, and what `of_row` returned for its row.
template <class OfRow, class Visit>
__device__ inline void for_each_entry(const int* entries, const Piece* pieces, i64 n_pieces,
                                      Crew crew, OfRow of_row, Visit visit) {
  int first = crew.member % crew.subwarp, n_subwarps = crew.size / crew.subwarp;
  for (i64 k = crew.member / crew.subwarp; k < n_pieces; k += n_subwarps) {
    Piece piece = pieces[k];
    auto own = of_row(piece.row);
    for (int entry = first; entry < piece.length; entry += crew.subwarp) {
      visit(entries[piece.start + entry], own);
    }
  }
}

// Visit every position that a job has counts for, perhaps more than once. A small cover goes
// through its entries again, and only a large one through the vocabulary. So does a job whose
// pieces were never listed, which has no `capacity` for them.
template <class Visit>
__device__ inline void for_each_touched(const int* entries, const Piece* pieces, i64 capacity,
                                        const Size* sizes, i64 job, int n_groups, int n_items,
                                        Crew crew, Visit visit) {
  i64 first = job * n_groups, n_entries = capacity ? 0 : n_items;
  for (i64 line = first; capacity && line < first + n_groups; line++) {
    n_entries += sizes[line].entries;
  }
  if (n_entries >= n_items / ITEMS_AN_ENTRY) {
    for (i64 position = crew.member; position < n_items; position += crew.size) visit(position);
    return;
  }
  for (i64 line = first; line < first + n_groups; line++) {
    for_each_entry(entries, pieces + line * capacity, sizes[line].pieces, crew,
                   [](int) { return 0; }, [&](int position, int) { visit(position); });
  }
}

// This block is number `block` of the `n_blocks` that count `line`.
struct Share {
  i64 line;
  int block, n_blocks;
};

// Lines get blocks in proportion to their entries. The grid has a block a line more than it
// shares out, which pays for rounding up. A block that is left over gets n_blocks == 0.
__device__ inline Share own_share(const Size* sizes, i64 n_lines) {
  i64 quota = sizes[n_lines].entries / (gridDim.x - n_lines) + 1;
  if (quota < LEAST_ENTRIES_A_BLOCK) quota = LEAST_ENTRIES_A_BLOCK;
  i64 taken = 0;
  for (i64 first = 0; first < n_lines; first += 32) {
    int n_blocks = first + lane() < n_lines ? divide_up(sizes[first + lane()].entries, quota) : 0;
    i64 stop = taken + running_sum(n_blocks);
    if (unsigned reached = __ballot_sync(ALL_LANES, blockIdx.x < stop)) {
      int owner = lowest_bit(reached);
      int block = __shfl_sync(ALL_LANES, stop, owner) - 1 - blockIdx.x;
      return {first + owner, block, __shfl_sync(ALL_LANES, n_blocks, owner)};
    }
    taken = from_last_lane(stop);
  }
  return {0, 0, 0};
}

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
    // Passing on what a counter loses when it wraps makes 32 bits enough for any amounts.
    i64 sum = (i64)(int)atomicAdd(&hot[at], (unsigned)amount) + amount;
    if (sum != (int)sum) atomic_add(&cold[at], sum - (int)sum);
  }

  __device__ void add(i64 position, const Sums& own) const {
    if (own.gradient) add(4 * position, own.gradient);
    if (own.curvature) add(4 * position + 1, own.curvature);
    if (own.positives) add(4 * position + 2, own.positives);
    add(4 * position + 3, own.weight);
  }

  __device__ void flush() const {
    __syncthreads();
    for (int at = threadIdx.x; at < n_hot; at += blockDim.x) {
      if (hot[at]) atomic_add(&cold[at], (int)hot[at]);
    }
  }
};

// Add `of_row(line, row)`, which is `n_sums` numbers, to `counts[line, position]` for every entry.
template <class OfRow>
__device__ inline void count_pieces(const int* entries, const Piece* pieces, i64 capacity,
                                    const Size* sizes, int subwarp, i64* counts, int n_items,
                                    i64 n_lines, int n_sums, unsigned* hot, OfRow of_row) {
  Share share = own_share(sizes, n_lines);
  if (share.n_blocks == 0) return;
  // A small share does not pay for clearing and reading all the hot counters.
  i64 n_hot = least(least(n_items, HOT_ITEMS / n_sums), sizes[share.line].entries / share.n_blocks / 2);
  Counters counters = {counts + share.line * n_items * n_sums, hot, int(n_hot * n_sums)};
  clear_hot(hot, counters.n_hot);
  int member = share.block * blockDim.x + threadIdx.x;
  Crew crew = {member, int(share.n_blocks * blockDim.x), subwarp};
  for_each_entry(entries, pieces + share.line * capacity, sizes[share.line].pieces, crew,
                 [&](i64 row) { return of_row(share.line, row); },
                 [&](int position, auto own) { counters.add(position, own); });
  counters.flush();
}

extern "C" __global__ void __launch_bounds__(BLOCK_SIZE, RESIDENT_BLOCKS)
count(const int* entries, const Piece* pieces, i64 capacity, const Size* sizes, int subwarp,
      i64* counts, int n_items, i64 n_lines, const int* weights) {
  __shared__ unsigned hot[HOT_ITEMS];
  count_pieces(entries, pieces, capacity, sizes, subwarp, counts, n_items, n_lines, 1, hot,
               [&](i64, i64 row) { return weights[row]; });
}

extern "C" __global__ void __launch_bounds__(BLOCK_SIZE, RESIDENT_BLOCKS)
count_gradients(const int* entries, const Piece* pieces, i64 capacity, const Size* sizes,
                int subwarp, i64* counts, int n_items, i64 n_lines, const int* weights,
                const Derived* derived, int n_outputs, const int* output_of) {
  __shared__ unsigned hot[HOT_ITEMS];
  count_pieces(entries, pieces, capacity, sizes, subwarp, counts, n_items, n_lines, 4, hot,
               [&](i64 line, i64 row) {
    return derived[row * n_outputs + output_of[line]].sums(weights[row]);
  });
}

// The same for jobs that cover all the rows of their outputs, in one pass over the columns.
// A thread sums a stretch of entries in registers. Neighbouring lanes take the same stretch for
// neighbouring jobs, so they share each entry and read their derivatives side by side.
extern "C" __global__ void sum_columns(const i64* column_offsets, const int* column_rows,
                                       const int* position_of, Sums* counts, int n_items,
                                       i64 n_jobs, const int* weights, const Derived* derived,
                                       int n_outputs, const int* output_of) {
  i64 start = column_offsets[0], end = column_offsets[n_items];
  i64 n_tasks = n_jobs * divide_up(end - start, STRETCH);
  for (i64 task = thread_number(); task < n_tasks; task += thread_count()) {
    i64 job = task % n_jobs, entry = start + task / n_jobs * STRETCH;
    i64 stop = least(entry + STRETCH, end), item = row_of(column_offsets, entry, 0, n_items - 1);
    int output = output_of[job];
    Sums own = {};
    for (i64 item_stop = column_offsets[item + 1]; entry < stop; entry++) {
      if (entry == item_stop) {
        atomic_add(&counts[job * n_items + position_of[item]], own);
        own = {};
        item++;
        if (column_offsets[item + 1] == entry) item = row_of(column_offsets, entry, item, n_items - 1);
        item_stop = column_offsets[item + 1];
      }
      i64 row = column_rows[entry];
      own = own + derived[row * n_outputs + output].sums(weights[row]);
    }
    atomic_add(&counts[job * n_items + position_of[item]], own);
  }
}
