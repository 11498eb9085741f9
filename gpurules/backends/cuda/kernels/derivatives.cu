// An additive model's scores and their derivatives, as in reference/additive.py.

// An output's rules are those from its `first_rule` up to the next output's.
struct Output {
  int truth, rows, start, first_rule;
};

struct Rule {
  int literal, points;
};

// Fill `scores[output, row]`. A warp takes a word of one output. Its lanes look at 32 rules at a
// time, and only the rules that have rows there are added.
extern "C" __global__ void add_points(const u64* masks, i64 n_words, const Output* outputs,
                                      int n_outputs, const Rule* rules, i64 n_rows, int* scores) {
  for (i64 task = warp_number(); task < n_outputs * n_words; task += warp_count()) {
    i64 output = task / n_words, word = task % n_words;
    int low = outputs[output].start, high = low, stop = outputs[output + 1].first_rule;
    for (int first = outputs[output].first_rule; first < stop; first += 32) {
      int number = first + lane();
      bool has_rows = number < stop && word_of(masks, n_words, word, rules[number].literal);
      for (unsigned found = __ballot_sync(ALL_LANES, has_rows); found; found &= found - 1) {
        Rule rule = rules[first + lowest_bit(found)];
        u64 bits = word_of(masks, n_words, word, rule.literal) >> lane();
        if (bits & 1) low += rule.points;
        if (bits >> 32 & 1) high += rule.points;
      }
    }
    i64 row = 64 * word + lane();
    if (row < n_rows) scores[output * n_rows + row] = low;
    if (row + 32 < n_rows) scores[output * n_rows + row + 32] = high;
  }
}

// A thread takes a row. Fill `derived[row, output]`, and add each output's gradient, curvature and
// loss to its line of `sums`. LOSSES has a case for each record in losses.py. Only a regression
// has `values`.
extern "C" __global__ void __launch_bounds__(BLOCK_SIZE)
derive(const u64* masks, i64 n_words, const Output* outputs, int n_outputs, const int* weights,
       i64 n_rows, const int* scores, const int* values, int has_values,
       int loss, const int* table, int shift,
       Derived* derived, i64* sums, int stride) {
  __shared__ i64 hot[3 * HOT_OUTPUTS];
  int n_hot = least(n_outputs, HOT_OUTPUTS);
  clear_hot(hot, 3 * n_hot);
  for (i64 first = 32 * warp_number(); first < n_rows; first += thread_count()) {
    // The sums need a whole warp, so a lane without a row repeats another's, with no weight.
    bool exists = first + lane() < n_rows;
    i64 row = exists ? first + lane() : first, row_weight = exists ? weights[row] : 0;
    auto score = [&](int k) { return scores[k * n_rows + row]; };
    auto truth = [&](int k) { return has_row(masks, n_words, row, outputs[k].truth); };
    i64 if_true = has_values ? values[row] : CERTAIN;
    auto target = [&](int k) { return truth(k) ? if_true : 0; };
    auto store = [&](int k, i64 gradient, i64 curvature, i64 row_loss) {
      i64 weight = has_row(masks, n_words, row, outputs[k].rows) ? row_weight : 0;
      gradient = gradient < 0 ? -(-gradient * weight >> shift) : gradient * weight >> shift;
      curvature = curvature * weight >> shift;
      if (exists) derived[row * n_outputs + k] = Derived::of(gradient, curvature, weight, truth(k));
      gradient = warp_sum(gradient);
      curvature = warp_sum(curvature);
      row_loss = warp_sum(row_loss * weight >> shift);
      if (lane() < 3) {
        i64* line = k < n_hot ? hot + 3 * k : sums + (i64)k * stride;
        atomic_add(line + lane(), lane() == 0 ? gradient : lane() == 1 ? curvature : row_loss);
      }
    };
    switch (loss) { LOSSES }
  }
  __syncthreads();
  for (int k = threadIdx.x; k < 3 * n_hot; k += blockDim.x) {
    atomic_add(&sums[(i64)(k / 3) * stride + k % 3], hot[k]);
  }
}

// For each line, add the first `n_sums` of its `Sums` in its output to its line of `sums`.
extern "C" __global__ void sum_derived(const u64* masks, i64 n_words, const int* table, int width,
                                       int n_groups, i64 n_lines, const int* weights,
                                       const Derived* derived, int n_outputs, const int* output_of,
                                       i64* sums, int stride, int n_sums) {
  for_each_word(masks, n_words, table, width, n_groups, n_lines, [&](LineWord word) {
    Sums sum = {};
    int output = output_of[word.line];
    for (u64 bits = word.bits; bits; bits &= bits - 1) {
      i64 row = word.first_row + lowest_bit(bits);
      Derived cell = derived[row * n_outputs + output];
      sum = sum + (n_sums > 2 ? cell.sums(weights + row) : cell.two_sums());
    }
    sum.gradient = warp_sum(sum.gradient);
    sum.curvature = warp_sum(sum.curvature);
    if (n_sums > 2) {
      sum.positives = warp_sum(sum.positives);
      sum.weight = warp_sum(sum.weight);
    }
    if (lane() == 0) atomic_add((Sums*)(sums + word.line * stride), sum);
  });
}

// The gradient and curvature of an output's rows that two masks share, in one stretch of words.
// The lanes of a warp mostly share the first mask, so they skip its empty words together.
__device__ inline Sums shared_sums(const u64* masks, i64 n_words, const Output* outputs,
                                   int n_outputs, const Derived* derived, int output, int literal,
                                   int other_literal, i64 stretch) {
  Sums shared = {};
  int counted = outputs[output].rows;
  for (i64 word = stretch * STRETCH; word < least((stretch + 1) * STRETCH, n_words); word++) {
    u64 bits = word_of(masks, n_words, word, literal) & word_of(masks, n_words, word, counted);
    if (bits) bits &= word_of(masks, n_words, word, other_literal);
    for (; bits; bits &= bits - 1) {
      shared = shared + derived[(64 * word + lowest_bit(bits)) * n_outputs + output].two_sums();
    }
  }
  return shared;
}

// A thread takes a pair of rules and a stretch of words. `sums` starts at the first rule's line.
extern "C" __global__ void overlaps(const u64* masks, i64 n_words, const Output* outputs,
                                    int n_outputs, const Rule* rules, const int* output_of,
                                    i64 n_rules, int width, const Derived* derived, i64* sums,
                                    int stride) {
  i64 n_pairs = n_rules * width, n_tasks = n_pairs * divide_up(n_words, STRETCH);
  for (i64 task = thread_number(); task < n_tasks; task += thread_count()) {
    i64 rule = task % n_pairs / width, other = rule - rule % width + task % width;
    if (other > rule || output_of[other] != output_of[rule]) continue;
    i64 shared = shared_sums(masks, n_words, outputs, n_outputs, derived, output_of[rule],
                             rules[rule].literal, rules[other].literal, task / n_pairs).curvature;
    if (shared) atomic_add(&sums[rule * stride + 3 + other % width], shared);
    if (shared && other != rule) atomic_add(&sums[other * stride + 3 + rule % width], shared);
  }
}

// A thread takes a pair of masks in one output, and a stretch of words. `sums` has two squares
// for each of the `n_listed` outputs in `output_of`: see `Backend.reduce_pairs`.
extern "C" __global__ void pair_sums(const u64* masks, i64 n_words, const Output* outputs,
                                     int n_outputs, const int* output_of, i64 n_listed,
                                     const int* literals, i64 n_masks, const Derived* derived,
                                     i64* sums) {
  i64 square = n_masks * n_masks, n_pairs = n_listed * square;
  i64 n_tasks = n_pairs * divide_up(n_words, STRETCH);
  for (i64 task = thread_number(); task < n_tasks; task += thread_count()) {
    i64 listed = task % n_pairs / square, second = task % square / n_masks, first = task % n_masks;
    if (first > second) continue;
    Sums shared = shared_sums(masks, n_words, outputs, n_outputs, derived, output_of[listed],
                              literals[second], literals[first], task / n_pairs);
    i64* cell = sums + 2 * listed * square + task % square;
    if (shared.gradient) atomic_add(cell, shared.gradient);
    if (shared.curvature) atomic_add(cell + square, shared.curvature);
  }
}

__device__ inline i64 divide_down(i64 a, i64 b) { return a / b - (a % b < 0); }

// See `Backend.margins`. If the outputs are `rivals`, the earlier of two equal scores wins.
extern "C" __global__ void margins(const u64* masks, i64 n_words, const Output* outputs,
                                   int n_outputs, const int* weights, i64 n_rows,
                                   const int* scores, int rivals, i64 step, i64* sums) {
  for (i64 row = thread_number(); row < n_rows; row += thread_count()) {
    auto steps = [&](int k) { return divide_down(scores[k * n_rows + row], step); };
    i64 first = -(1ll << 62), second = first;
    for (int k = 0; rivals && k < n_outputs; k++) {
      i64 standing = steps(k) * n_outputs - k;
      second = greatest(second, least(first, standing));
      first = greatest(first, standing);
    }
    for (int k = 0; k < n_outputs; k++) {
      if (!has_row(masks, n_words, row, outputs[k].rows)) continue;
      i64 margin = steps(k), standing = margin * n_outputs - k;
      if (rivals) margin = -divide_down((standing == first ? second : first) - standing, n_outputs);
      i64 line = 2 * k + !has_row(masks, n_words, row, outputs[k].truth);
      i64 column = LONGEST_MARGIN + greatest(least(margin, LONGEST_MARGIN), -LONGEST_MARGIN);
      atomic_add(&sums[line * (2 * LONGEST_MARGIN + 1) + column], weights[row]);
    }
  }
}
