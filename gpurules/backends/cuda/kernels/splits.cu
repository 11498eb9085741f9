// Finds C4.5's split of each job, as reductions/splits.py does. A job has a line for each class.
// `offer_splits` lists the usable columns and terms, and `choose_split` takes the best of them.

struct SplitSettings {
  double min_weight, many_values, unit, scale;
};

// A job's tally starts as zeros. The sums for the average gain have the columns with many
// categories at [0], and the ordinary ones at [1].
struct SplitTally {
  i64 n_listed, gains[2], n_usable[2];
};

// `value` is the gain ratio, and `code` is the item.
struct Split {
  double value, gain;
  i64 code, following;
};

// The sums of x ln x over the weights of a split's branches, and over those of their classes.
struct Branches {
  i64 by_branch, by_class;
};

// One job's cover.
struct Node {
  SplitSettings settings;
  const Size* sizes;
  i64* counts;
  i64 n_items;
  int n_classes;
  SplitTally* tally;
  Split* splits;
  i64 total, by_class;

  __device__ i64 x_ln_x(i64 units) const {
    return units > 1 ? (i64)((double)units * ln(units) * settings.scale) : 0;
  }

  __device__ void add_up() {
    for (int k = 0; k < n_classes; k++) {
      total += sizes[k].weight;
      by_class += x_ln_x(sizes[k].weight);
    }
  }

  __device__ i64& count(int k, i64 position) const { return counts[k * n_items + position]; }
  __device__ double nats(i64 sum) const { return sum / (greatest(total, 1) * settings.scale); }
  __device__ double gain(Branches b) const {
    return nats(x_ln_x(total) - b.by_branch + b.by_class - by_class);
  }

  __device__ void offer(i64 item, i64 following, i64 by_branch, double gain, i64 n_categories) const {
    bool is_ordinary = n_categories < settings.many_values;
    atomic_add(&tally->gains[is_ordinary], (i64)(gain * GAIN_GRID));
    atomic_add(&tally->n_usable[is_ordinary], 1);
    if (gain * GAIN_GRID < 1) return;
    double ratio = gain / nats(x_ln_x(total) - by_branch);
    splits[atomic_add(&tally->n_listed, 1)] = {ratio, gain, item, following};
  }

  __device__ void offer_term(i64 item, i64 position) const {
    i64 having = 0;
    for (int k = 0; k < n_classes; k++) having += count(k, position);
    if (!having || least(having, total - having) * settings.unit < settings.min_weight) return;
    Branches b = {x_ln_x(having) + x_ln_x(total - having), by_class};
    for (int k = 0; k < n_classes; k++) {
      i64 inside = count(k, position), all = sizes[k].weight;
      if (inside) b.by_class += x_ln_x(inside) + x_ln_x(all - inside) - x_ln_x(all);
    }
    offer(item, NONE, b.by_branch, gain(b), 0);
  }

  // The whole warp scores one column of categories.
  __device__ void offer_categories(const int* position_of, i64 start, i64 stop) const {
    Branches b = {0, 0};
    i64 n_heavy = 0;
    for (i64 item = start + lane(); item < stop; item += 32) {
      i64 weight = 0, position = position_of[item];
      for (int k = 0; k < n_classes; k++) {
        weight += count(k, position);
        b.by_class += x_ln_x(count(k, position));
      }
      b.by_branch += x_ln_x(weight);
      n_heavy += weight * settings.unit >= settings.min_weight;
    }
    b.by_branch = warp_sum(b.by_branch);
    b.by_class = warp_sum(b.by_class);
    if (warp_sum(n_heavy) >= 2 && lane() == 0) offer(start, NONE, b.by_branch, gain(b), stop - start);
  }

  // The whole warp scores the cuts of one column, 32 bins at a time. The last lane leaves each
  // class's running sum in its bin, and reads it there for the next 32.
  __device__ void offer_cut(const int* position_of, i64 start, i64 stop, bool has_missing) const {
    auto missing = [&](int k) { return has_missing ? count(k, position_of[stop]) : 0; };
    i64 known = total, missing_by_class = 0, n_cuts = 0, best_by_branch = 0;
    for (int k = 0; k < n_classes; k++) {
      known -= missing(k);
      missing_by_class += x_ln_x(missing(k));
    }
    double lightest = known * settings.unit * 0.1 / n_classes;
    if (lightest > MOST_ROWS_A_SIDE) lightest = MOST_ROWS_A_SIDE;
    if (lightest < settings.min_weight) lightest = settings.min_weight;

    // In this function, `value` is the gain.
    Split best = {0, 0, NONE, NONE};
    for (i64 first = start; first < stop; first += 32) {
      i64 item = first + lane(), weight = 0, below = 0;
      Branches b = {x_ln_x(total - known), missing_by_class};
      for (int k = 0; k < n_classes; k++) {
        i64 in_bin = item < stop ? count(k, position_of[item]) : 0;
        i64 before = lane() == 31 && first > start ? count(k, position_of[first - 1]) : 0;
        i64 lower = from_last_lane(before);
        lower += running_sum(in_bin);
        if (lane() == 31 && item < stop) count(k, position_of[item]) = lower;
        weight += in_bin;
        below += lower;
        b.by_class += x_ln_x(lower) + x_ln_x(sizes[k].weight - missing(k) - lower);
      }
      b.by_branch += x_ln_x(below) + x_ln_x(known - below);
      u64 filled = __ballot_sync(ALL_LANES, weight > 0);
      if (weight && least(below, known - below) * settings.unit >= lightest) {
        n_cuts++;
        if (beats(gain(b), item, best)) {
          best = {gain(b), 0, item, NONE};
          best_by_branch = b.by_branch;
        }
      }
      if (best.code == item) filled &= ~1ull << lane();
      if (best.following == NONE && filled) best.following = first + lowest_bit(filled);
    }
    n_cuts = warp_sum(n_cuts);
    if (!holds_best(best) || best.code == NONE) return;
    double net = best.value - ln(n_cuts) / (greatest(total, 1) * settings.unit);
    if (net > 0) offer(best.code, best.following, best_by_branch, net, 0);
  }
};

// The warps of a job take a column each, and then their threads a term each. A line of `runs` has
// the fields of a `Run`.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
offer_splits(SplitTally* tallies, Split* splits, int n_items, i64 n_jobs, int warps_a_job,
             const SplitSettings* settings, const Size* sizes, i64* counts, int n_classes,
             const int* item_at, const int* position_of, const int* runs, int n_runs,
             const u8* in_run) {
  i64 job = warp_number() / warps_a_job, warp = warp_number() % warps_a_job;
  if (job >= n_jobs) return;
  Node node = {*settings, sizes + job * n_classes, counts + job * n_classes * n_items, n_items,
               n_classes, tallies + job, splits + job * n_items, 0, 0};
  node.add_up();
  for (const int* run = runs + 4 * warp; run < runs + 4 * (i64)n_runs; run += 4 * warps_a_job) {
    if (run[2]) {
      node.offer_cut(position_of, run[0], run[1] - run[3], run[3]);
    } else {
      node.offer_categories(position_of, run[0], run[1]);
    }
  }
  for (i64 position = 32 * warp + lane(); position < n_items; position += 32 * warps_a_job) {
    if (!in_run[item_at[position]]) node.offer_term(item_at[position], position);
  }
}

// A block takes a job, and finds the best gain ratio among those of at least the average gain.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
choose_split(const SplitTally* tallies, const Split* splits, int n_items, i64* results) {
  __shared__ Split finalists[BLOCK_SIZE / 32];
  i64 job = blockIdx.x;
  const SplitTally& tally = tallies[job];
  int averaged = tally.n_usable[1] > 0;
  double average = tally.gains[averaged] / GAIN_GRID / greatest(tally.n_usable[averaged], 1);
  Split best = {0, 0, NONE, NONE};
  for (i64 at = threadIdx.x; at < tally.n_listed; at += blockDim.x) {
    Split split = splits[job * n_items + at];
    if (split.gain >= average - GAIN_SLACK && beats(split.value, split.code, best)) best = split;
  }
  if (holds_best(best)) finalists[threadIdx.x / 32] = best;
  __syncthreads();
  if (threadIdx.x) return;
  for (Split split : finalists) {
    if (beats(split.value, split.code, best)) best = split;
  }
  results[2 * job] = best.code;
  results[2 * job + 1] = best.following;
}
