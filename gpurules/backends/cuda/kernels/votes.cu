// Points and residuals. See votes.py.

// A thread takes a row: it adds the points of each award that covers it and, if there was one,
// writes the row's residuals anew. Neighbouring threads share mask words and cache lines.
extern "C" __global__ void award(const u64* masks, i64 n_words, const int* awards, int n_awards,
                                 int width, short* points, i64 n_rows, int n_classes,
                                 const i64* table, int multi_label, int shift, int* weights) {
  for (i64 row = thread_number(); row < n_rows; row += thread_count()) {
    i64 word = row / 64;
    bool changed = false;
    for (int k = 0; k < n_awards; k++) {
      const int* line = awards + (i64)k * width;
      if (conjunction(masks, n_words, word, line + 2, width - 2) >> row % 64 & 1) {
        points[line[0] * n_rows + row] += line[1];
        changed = true;
      }
    }
    if (!changed) continue;

    int lead = points[row];
    i64 sum = 0;
    auto odds = [&](int label) {
      return table[least(lead - points[label * n_rows + row], LONGEST_LEAD)];
    };
    if (!multi_label) {
      for (int label = 1; label < n_classes; label++) {
        if (points[label * n_rows + row] > lead) lead = points[label * n_rows + row];
      }
      for (int label = 0; label < n_classes; label++) sum += odds(label);
    }
    double unit = multi_label ? 0 : CERTAIN / (double)sum;
    for (int label = 0; label < n_classes; label++) {
      i64 chance;
      if (multi_label) {
        i64 at = least(points[label * n_rows + row] + LONGEST_LEAD, 2 * LONGEST_LEAD);
        chance = table[at < 0 ? 0 : at];
      } else {
        chance = (i64)((double)odds(label) * unit + 0.5);
      }
      bool truth = masks[(1 + label) * n_words + word] >> row % 64 & 1;
      weights[(1 + label) * n_rows + row] =
          (truth ? CERTAIN - chance : chance) * weights[row] >> shift;
    }
  }
}
