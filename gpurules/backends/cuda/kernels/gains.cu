// Finds each job's best conditions from histograms of gradients. It follows reductions/gains.py
// operation for operation. The `offer_` kernels list the conditions that may be among the best, and
// leave the counts all zero. `select_best` finds the best in that list, and sorts them.

// A bound is widened by this factor, to allow for its rounding.
constexpr double ROOM = 1 + 1e-6;

struct GainSettings {
  double least, against, least_units;
  double strength, least_evidence, imagined_rows, imagined_rare;
  double gradient_unit, unit, heaviest, precision;
};

struct Weighed {
  double gradient, curvature, positives, weight;
};

__device__ inline double gain(double gradient, double curvature) {
  return gradient * gradient / (2.0 * (curvature + fabs(gradient) / 3.0));
}

__device__ inline double ridge(const GainSettings& s, Weighed kept, Weighed total, double sign) {
  double share = (total.positives + 0.5) / (total.weight + 1.0);
  double imagined = s.imagined_rows + s.imagined_rare / (share * (1.0 - share));
  double p = imagined * share, n = imagined * (1.0 - share);
  double negatives = kept.weight - kept.positives;
  double other_negatives = total.weight - total.positives - negatives;
  double inside = (kept.positives + p) / (negatives + n);
  double outside = (total.positives - kept.positives + p) / (other_negatives + n);
  double evidence = ln(inside / outside);
  evidence = (evidence + sign * fabs(evidence)) / 2.0;
  return s.strength / (s.least_evidence + evidence * evidence);
}

struct Offer {
  double value;
  i64 code;
  Sums sums;
};

// A job's *tally* starts as zeros, and holds the length of its list, its bar, and `size` buckets. A
// bucket has the highest gain of the offers that were hashed to it. At least `size` offers
// therefore reach the lowest bucket, which is the bar that a new offer must reach. The order of the
// threads changes the list, but not its best offers. Gains are not negative, so their bits can be
// compared as integers.
struct Listing {
  const GainSettings& settings;
  const Sums& total;
  int size;
  u64* tally;
  Offer* offers;

  __device__ Weighed weighed(Sums sums) const {
    return {sums.gradient * settings.gradient_unit, sums.curvature * settings.gradient_unit,
            sums.positives * settings.unit, sums.weight * settings.unit};
  }

  __device__ double bar() const { return __longlong_as_double(*(volatile u64*)&tally[1]); }

  __device__ bool divides(Sums kept) const {
    return least(kept.weight, total.weight - kept.weight) >= (i64)settings.least_units;
  }

  __device__ bool may_list(double value) const { return value > settings.least && value >= bar(); }

  // Returns the result of `net_of_total` in the first two fields.
  __device__ Weighed net(Sums kept) const {
    Weighed part = weighed(kept), all = weighed(total);
    double share = part.curvature / (all.curvature + TINY);
    return {part.gradient - share * all.gradient, part.curvature * (1.0 - share)};
  }

  // A lower bound on the ridge of any set of rows that weighs at most this much.
  __device__ double least_ridge(double weight) const {
    Weighed all = weighed(total);
    double p = weight < all.positives ? weight : all.positives, n = all.weight - all.positives;
    double rising = ridge(settings, {0, 0, p, p}, all, 1.0);
    double falling = ridge(settings, {0, 0, 0, weight < n ? weight : n}, all, -1.0);
    return (settings.against && falling < rising ? falling : rising) / ROOM;
  }

  // An upper bound on the net gradient of such a set. It holds because neither derivative of a row
  // is larger than its weight times the precision.
  __device__ double most_gradient(double weight) const {
    Weighed all = weighed(total);
    return weight * settings.precision * (1.0 + fabs(all.gradient) / (all.curvature + TINY)) * ROOM;
  }

  // The offer of a condition, whose code is NONE if it cannot be among the best.
  __device__ Offer judge(i64 code, Sums kept, bool may_be_against, bool* is_for) const {
    double gradient = net(kept).gradient, curvature = net(kept).curvature;
    *is_for = gradient > 0;
    bool may_pay = gain(gradient, curvature + TINY) > settings.least && (*is_for || may_be_against);
    if (!may_pay || gain(gradient, curvature) < bar()) return {0, NONE, {}};
    double sign = gradient / (fabs(gradient) + 1e-300);
    double value = gain(gradient, curvature + ridge(settings, weighed(kept), weighed(total), sign));
    return {value, value > settings.least ? code : NONE, kept};
  }

  __device__ void add(const Offer& offer) const {
    if (offer.code == NONE || offer.value < bar()) return;
    offers[atomicAdd(&tally[0], 1ull)] = offer;
    u64 lowest = __double_as_longlong(offer.value), *buckets = tally + 2;
    if (atomicMax(&buckets[mix(offer.code) % size], lowest) >= lowest) return;
    u64 known = __double_as_longlong(bar());
    for (int k = 0; k < size && lowest > known; k++) {
      lowest = least(lowest, *(volatile u64*)&buckets[k]);
    }
    if (lowest > known) atomicMax(&tally[1], lowest);
  }
};

// A warp takes one ordered column of one job, and lists its best threshold of each direction.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
offer_cuts(const Sums* totals, int size, u64* tallies, Offer* offers, int n_items,
           const GainSettings* settings, i64 n_jobs, Sums* counts, const u8* forms,
           const int* position_of, const int* missing_item, const int* bin_runs, int n_runs) {
  for (i64 task = warp_number(); task < n_jobs * n_runs; task += warp_count()) {
    i64 job = task / n_runs, start = bin_runs[task % n_runs * 2];
    i64 stop = bin_runs[task % n_runs * 2 + 1];
    if (start == stop) continue;
    Listing listing = {*settings, totals[job], size, tallies + job * (2 + size),
                       offers + job * n_items};
    Sums *job_counts = counts + job * n_items, known = listing.total, before = {};
    int missing = missing_item[start];
    if (missing != NONE) known = known - job_counts[position_of[missing]];

    Offer best_for = {0, NONE, {}}, best_against = best_for;
    auto consider = [&](i64 code, Sums kept) {
      bool is_for;
      Offer offer = listing.judge(code, kept, true, &is_for);
      is_for ^= (code & 1) && settings->against;
      if (is_for && beats(offer.value, offer.code, best_for)) best_for = offer;
      if (!is_for && beats(offer.value, offer.code, best_against)) best_against = offer;
    };
    for (i64 first = start; first < stop; first += 32) {
      i64 item = first + lane();
      Sums bin = item < stop ? job_counts[position_of[item]] : Sums{};
      Sums up_to = before + bin.each([](i64 sum) { return running_sum(sum); });
      before = up_to.each([](i64 sum) { return from_last_lane(sum); });
      if (!bin.weight) continue;
      job_counts[position_of[item]] = {};
      if (!(forms[item] & AT_MOST)) continue;
      if (listing.divides(up_to)) consider(2 * item, up_to);
      if (missing != NONE && listing.divides(known - up_to)) consider(2 * item + 1, known - up_to);
    }
    if (holds_best(best_for)) listing.add(best_for);
    if (holds_best(best_against)) listing.add(best_against);
  }
}

// List the items that are not bins. Several threads may visit an item, and the first to take its
// weight handles it.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
offer_items(const Sums* totals, int size, u64* tallies, Offer* offers, int n_items,
            const GainSettings* settings, i64 n_jobs, Sums* counts, const u8* forms,
            const int* item_at, int warps_a_job, const int* entries, const Piece* pieces,
            i64 capacity, const Size* sizes, int subwarp, const i64* n_frequent, int skips_rare) {
  i64 job = warp_number() / warps_a_job;
  if (job >= n_jobs) return;
  Listing listing = {*settings, totals[job], size, tallies + job * (2 + size),
                     offers + job * n_items};
  Crew crew = {int(warp_number() % warps_a_job * 32 + lane()), 32 * warps_a_job, subwarp};
  int n_counted = skips_rare ? *n_frequent : n_items;
  for_each_touched(entries, pieces, capacity, sizes, job, 1, n_counted, crew, [&](i64 position) {
    Sums* cell = counts + job * n_items + position;
    i64 weight = cell->weight ? atomicExch((u64*)&cell->weight, 0ull) : 0;
    if (!weight) return;
    Sums kept = {cell->gradient, cell->curvature, cell->positives, weight};
    cell->gradient = cell->curvature = cell->positives = 0;
    i64 item = item_at[position];
    if (!(forms[item] & PLAIN_FORMS) || !listing.divides(kept)) return;
    bool is_for;
    listing.add(listing.judge(2 * item, kept, listing.settings.against, &is_for));
  });
}

// List the rare terms, for jobs that have all the rows of their outputs, once the frequent ones
// have raised the bar. A thread keeps to one job, and stops at the first term whose rows are too
// few to reach it. Until then it adds two sums an entry, and all four only for a promising term.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
offer_rare(const Sums* totals, int size, u64* tallies, Offer* offers, int n_items,
           const GainSettings* settings, i64 n_jobs, const u8* forms, const int* weights,
           const Derived* derived, int n_outputs, const int* output_of, const i64* column_offsets,
           const int* column_rows, const int* item_at, const i64* n_frequent) {
  i64 job = thread_number() % n_jobs, member = thread_number() / n_jobs;
  i64 threads_a_job = thread_count() / n_jobs;
  if (member >= threads_a_job) return;
  // Copies stay in registers, where the originals would be read again for every term.
  const GainSettings s = *settings;
  const Sums total = totals[job];
  Listing listing = {s, total, size, tallies + job * (2 + size), offers + job * n_items};
  Amounts amounts = {weights, derived, n_outputs, output_of};
  int output = output_of[job], n_rows = -1;
  double least_ridge = 0, most_gain = 0;
  for (i64 position = *n_frequent + member; position < n_items; position += threads_a_job) {
    i64 item = item_at[position];
    const int* rows = column_rows + column_offsets[item];
    if (int length = column_offsets[item + 1] - column_offsets[item]; length != n_rows) {
      n_rows = length;
      if (n_rows * s.heaviest < s.least_units) return;
      double weight = n_rows * s.heaviest * s.unit;
      least_ridge = listing.least_ridge(weight);
      most_gain = gain(listing.most_gradient(weight), least_ridge);
    }
    if (!listing.may_list(most_gain)) return;

    Sums sums = {};
    for (int k = 0; k < n_rows; k++) sums = sums + amounts.at(output, rows[k]).two_sums();
    Weighed net = listing.net(sums);
    if (net.gradient <= 0 && !s.against) continue;
    if (!listing.may_list(gain(net.gradient, net.curvature + least_ridge))) continue;

    sums = {};
    for (int k = 0; k < n_rows; k++) sums = sums + amounts.sums(output, rows[k]);
    if (!(forms[item] & PLAIN_FORMS) || !listing.divides(sums)) continue;
    bool is_for;
    listing.add(listing.judge(2 * item, sums, s.against, &is_for));
  }
}

// A sort key of 12 bytes, where higher is better: the gain's bits, then the code's complement.
struct Key {
  u64 high, low;

  __device__ static Key of(const Offer& offer) {
    return {(u64)__double_as_longlong(offer.value), (u64)~offer.code << 32};
  }
  __device__ bool operator<(Key o) const { return high == o.high ? low < o.low : high < o.high; }
  __device__ unsigned byte(int k) const { return (k < 8 ? high : low) >> (56 - k % 8 * 8) & 255; }
  __device__ Key with(int k, u64 value) const {
    value <<= 56 - k % 8 * 8;
    return k < 8 ? Key{high | value, low} : Key{high, low | value};
  }
};

// A block takes a job. Radix selection narrows the range of keys that holds the `size`th best, a
// byte at a time, until few enough offers are in or above it. Each of those then finds its rank by
// counting the better ones. `finalists` has room for `size + BLOCK_SIZE` offers for each job.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
select_best(const Sums* totals, int size, const u64* tallies, const Offer* offers, int n_items,
            unsigned* finalists, i64* results) {
  __shared__ unsigned hot[256];
  i64 job = blockIdx.x, n_offers = tallies[job * (2 + size)];
  offers += job * n_items;
  finalists += job * (size + BLOCK_SIZE);
  results += job * (1 + size) * 5;

  Key lowest = {0, 0}, highest = {~0ull, ~0ull};
  i64 n_above = 0, n_within = n_offers;
  for (int k = 0; n_above + n_within > size + BLOCK_SIZE; k++) {
    clear_hot(hot, 256);
    for (i64 at = threadIdx.x; at < n_offers; at += blockDim.x) {
      Key key = Key::of(offers[at]);
      if (!(key < lowest) && !(highest < key)) atomicAdd(&hot[key.byte(k)], 1u);
    }
    __syncthreads();
    int byte = 255;
    while (n_above + hot[byte] < size) n_above += hot[byte--];
    n_within = hot[byte];
    highest = lowest = lowest.with(k, byte);
    for (int later = k + 1; later < 12; later++) highest = highest.with(later, 255);
    __syncthreads();
  }

  clear_hot(hot, 1);
  for (i64 at = threadIdx.x; at < n_offers; at += blockDim.x) {
    if (!(Key::of(offers[at]) < lowest)) finalists[atomicAdd(&hot[0], 1u)] = at;
  }
  __syncthreads();
  i64 n_finalists = n_above + n_within;
  auto write = [&](i64 line, i64 code, Sums sums) {
    results[5 * line] = code;
    *(Sums*)(results + 5 * line + 1) = sums;
  };
  for (i64 k = threadIdx.x; k < n_finalists; k += blockDim.x) {
    Offer offer = offers[finalists[k]];
    int rank = 0;
    for (i64 other = 0; other < n_finalists && rank < size; other++) {
      rank += Key::of(offer) < Key::of(offers[finalists[other]]);
    }
    if (rank < size) write(1 + rank, offer.code, offer.sums);
  }
  for (i64 rank = n_finalists + threadIdx.x; rank < size; rank += blockDim.x) {
    write(1 + rank, NONE, {});
  }
  if (threadIdx.x == 0) write(0, NONE, totals[job]);
}
