// Counts the items of a batch of lines, from lists of entries. The host does not know how large the
// covers are, so `gather` measures them, and `count` shares out its blocks by those sizes.

// A piece is a row, or at most PIECE_ENTRIES of a long one, so that no row holds up the rest.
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
    Size in_word = {0, 0, 0};
    for (u64 bits = word.bits; bits; bits &= bits - 1) {
      i64 row = word.first_row + lowest_bit(bits), length = offsets[row + 1] - offsets[row];
      in_word.weight += weights[row];
      in_word.pieces += divide_up(length, PIECE_ENTRIES);
      in_word.entries += length;
    }

    // The last lane holds the warp's sums, and reserves room for all its pieces.
    Size sum = {running_sum(in_word.weight), running_sum(in_word.pieces), running_sum(in_word.entries)};
    i64 reserved = 0;
    if (lane() == 31) {
      reserved = atomic_add(&sizes[word.line].pieces, sum.pieces);
      atomic_add(&sizes[word.line].weight, sum.weight);
      atomic_add(&sizes[word.line].entries, sum.entries);
      atomic_add(&sizes[n_lines].entries, sum.entries);
    }

    Piece* next =
        pieces + word.line * capacity + from_last_lane(reserved) + sum.pieces - in_word.pieces;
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
    auto amount = of_row(piece.row);
    for (int entry = first; entry < piece.length; entry += crew.subwarp) {
      visit(entries[piece.start + entry], amount);
    }
  }
}

// Visit every position that a job has counts for, perhaps more than once. A small cover goes
// through its entries again. A large one goes through the whole vocabulary, and so does a job whose
// pieces were never listed, for which `capacity` is 0.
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

// Lines get blocks in proportion to their entries. The grid has one extra block for each line,
// which allows for rounding up. A block that is left over gets n_blocks == 0.
__device__ inline Share share_of_block(const Size* sizes, i64 n_lines) {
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

// Add the amounts of every entry's row to `counts[line, position]`.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE, RESIDENT_BLOCKS)
count(const int* entries, const Piece* pieces, i64 capacity, const Size* sizes, int subwarp,
      i64* counts, int n_items, i64 n_lines, const int* weights, const Derived* derived,
      int n_outputs, const int* output_of) {
  __shared__ unsigned hot[HOT_ITEMS];
  Share share = share_of_block(sizes, n_lines);
  if (share.n_blocks == 0) return;
  Amounts amounts = {weights, derived, n_outputs, output_of};
  int n_sums = amounts.n_sums(), n_hot = least(n_items, HOT_ITEMS / n_sums);
  // A small share does not pay for clearing and reading all the hot counters.
  n_hot = least(n_hot, sizes[share.line].entries / share.n_blocks / 2);
  Counters counters = {counts + share.line * n_items * n_sums, hot, n_hot * n_sums};
  clear_hot(hot, counters.n_hot);
  int member = share.block * blockDim.x + threadIdx.x;
  Crew crew = {member, int(share.n_blocks * blockDim.x), subwarp};
  amounts.of_line(share.line, [&](auto of_row) {
    for_each_entry(entries, pieces + share.line * capacity, sizes[share.line].pieces, crew, of_row,
                   [&](int position, auto amount) { counters.add(position, amount); });
  });
  counters.flush();
}
