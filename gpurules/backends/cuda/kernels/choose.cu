// Finds each job's best conditions from its counts, as reductions/conditions.py does. A job has two
// lines: its positives, then its negatives. A *contest* is one job under one heuristic, and several
// warps share it. `choose` leaves the best of each warp, and `finish` takes the best of those.

struct Heuristic {
  double kind, forms, prior_p, prior_total, min_p;
};

struct Score {
  double value;
  bool admitted;
};

// KINDS has a case for each record in scores.py. The host refuses any other kind.
__device__ inline Score score(const Heuristic& heuristic, double p, double n, double total_p,
                              double total_n) {
  double prior_p = heuristic.prior_p, prior_total = heuristic.prior_total;
  switch ((int)heuristic.kind) { KINDS }
  return {0, false};
}

struct Counts {
  i64 p, n;
  __device__ Counts operator+(Counts other) const { return {p + other.p, n + other.n}; }
  __device__ Counts operator-(Counts other) const { return {p - other.p, n - other.n}; }
};

struct Candidate {
  double value;
  i64 code;
  Counts kept;
};

// Codes are made of items, not positions, so a tie goes to the lowest column.
template <class Rival>
__device__ inline bool beats(double value, i64 code, const Rival& other) {
  if (code == NONE || other.code == NONE) return code != NONE;
  return value > other.value || (value == other.value && code < other.code);
}

// Returns true in exactly one lane of the warp, which has the best candidate.
template <class Rival>
__device__ inline bool holds_best(const Rival& candidate) {
  Rival best = candidate;
  for (int distance = 16; distance; distance /= 2) {
    double value = __shfl_xor_sync(ALL_LANES, best.value, distance);
    i64 code = __shfl_xor_sync(ALL_LANES, best.code, distance);
    if (beats(value, code, best)) {
      best.value = value;
      best.code = code;
    }
  }
  return lane() == lowest_bit(__ballot_sync(ALL_LANES, candidate.code == best.code));
}

// One thread's part in a contest.
struct Contest {
  const i64* counts;
  int n_items;
  const int* position_of;
  const int* missing_item;
  const u8* forms;
  Heuristic heuristic;
  double unit;
  Counts total;
  Candidate best;

  __device__ Counts at(i64 position) const {
    return {counts[position], counts[n_items + position]};
  }

  // The rows of the cover that have a value in the item's column.
  __device__ Counts known(i64 item) const {
    int missing = missing_item[item];
    return missing == NONE ? total : total - at(position_of[missing]);
  }

  __device__ void offer(int form, i64 code, Counts kept) {
    double p = kept.p * unit, n = kept.n * unit;
    if (!(form & (int)heuristic.forms) || kept.p <= 0 || p < heuristic.min_p) return;
    Score result = score(heuristic, p, n, total.p * unit, total.n * unit);
    if (result.admitted && beats(result.value, code, best)) best = {result.value, code, kept};
  }

  // Offer the conditions of a term, a category or a missing value.
  __device__ void offer_item(i64 item, Counts kept) {
    int form = forms[item];
    offer(form & (PRESENT | MISSING), 2 * item, kept);
    if (form & ABSENT & (int)heuristic.forms) offer(ABSENT, 2 * item + 1, known(item) - kept);
  }

  // Offer the thresholds of one ordered column. The whole warp computes the running sums.
  __device__ void offer_bins(i64 start, i64 stop) {
    Counts before = {0, 0};
    for (i64 first = start; first < stop; first += 32) {
      i64 item = first + lane();
      Counts bin = item < stop ? at(position_of[item]) : Counts{0, 0};
      Counts up_to = before + Counts{running_sum(bin.p), running_sum(bin.n)};
      if (bin.p | bin.n) {
        offer(forms[item] & AT_MOST, 2 * item, up_to);
        offer(forms[item] & ABOVE, 2 * item - 1, known(item) - up_to + bin);
      }
      before = {from_last_lane(up_to.p), from_last_lane(up_to.n)};
    }
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
choose(const int* entries, const Piece* pieces, i64 capacity, const Size* sizes, int subwarp,
       const i64* counts, int n_items, i64 n_jobs, int n_heuristics, int warps_a_contest,
       Candidate* finalists, const int* item_at, const int* position_of, const u8* forms,
       const int* missing_item, const int* bin_runs, int n_runs, const Heuristic* heuristics,
       double unit) {
  i64 number = warp_number() / warps_a_contest, job = number / n_heuristics;
  int warp = warp_number() % warps_a_contest;
  if (job >= n_jobs) return;
  Counts total = {sizes[2 * job].weight, sizes[2 * job + 1].weight};
  Contest contest = {counts + 2 * job * n_items, n_items, position_of, missing_item, forms,
                     heuristics[number], unit, total, {0, NONE, {0, 0}}};

  Crew crew = {32 * warp + lane(), 32 * warps_a_contest, subwarp};
  for_each_touched(entries, pieces, capacity, sizes, job, 2, n_items, crew, [&](i64 position) {
    Counts kept = contest.at(position);
    if (kept.p | kept.n) contest.offer_item(item_at[position], kept);
  });
  for (i64 run = warp; run < n_runs; run += warps_a_contest) {
    contest.offer_bins(bin_runs[2 * run], bin_runs[2 * run + 1]);
  }
  if (holds_best(contest.best)) finalists[warp_number()] = contest.best;
}

// Write the results of `BestConditions`, and leave `counts` all zero for the next batch.
extern "C" __global__ void finish(const int* entries, const Piece* pieces, i64 capacity,
                                  const Size* sizes, int subwarp, i64* counts, int n_items,
                                  i64 n_jobs, int n_heuristics, int warps_a_contest,
                                  const Candidate* finalists, i64* results) {
  int warps_a_job = n_heuristics * warps_a_contest, warp = warp_number() % warps_a_job;
  i64 job = warp_number() / warps_a_job;
  if (job >= n_jobs) return;
  Crew crew = {32 * warp + lane(), 32 * warps_a_job, subwarp};
  for_each_touched(entries, pieces, capacity, sizes, job, 2, n_items, crew, [&](i64 position) {
    counts[2 * job * n_items + position] = 0;
    counts[(2 * job + 1) * n_items + position] = 0;
  });

  i64* result = results + job * (2 + 3 * n_heuristics);
  if (crew.member < 2) result[crew.member] = sizes[2 * job + crew.member].weight;
  if (warp >= n_heuristics) return;
  const Candidate* by_warp = finalists + (job * n_heuristics + warp) * warps_a_contest;
  Candidate best = {0, NONE, {0, 0}};
  for (int k = lane(); k < warps_a_contest; k += 32) {
    if (beats(by_warp[k].value, by_warp[k].code, best)) best = by_warp[k];
  }
  if (holds_best(best)) {
    result[2 + 3 * warp] = best.code;
    result[3 + 3 * warp] = best.kept.p;
    result[4 + 3 * warp] = best.kept.n;
  }
}
