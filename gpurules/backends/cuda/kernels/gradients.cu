// Scores and gradients. LOSSES has a case for each record in losses.py.

// A thread takes a row: it adds the points of each update that covers it and, if there was one,
// writes the row's gradients anew. Neighbouring threads share mask words and cache lines.
extern "C" __global__ void update_scores(const u64* masks, i64 n_words, const int* updates,
                                         int n_updates, int width, short* scores, i64 n_rows,
                                         int n_classes, int loss, const i64* table, int shift,
                                         int* weights) {
  for (i64 row = thread_number(); row < n_rows; row += thread_count()) {
    i64 word = row / 64;
    bool changed = false;
    for (int k = 0; k < n_updates; k++) {
      const int* line = updates + (i64)k * width;
      if (conjunction(masks, n_words, word, line + 2, width - 2) >> row % 64 & 1) {
        scores[line[0] * n_rows + row] += line[1];
        changed = true;
      }
    }
    if (!changed) continue;

    auto score = [&](int label) { return (int)scores[label * n_rows + row]; };
    auto store = [&](int label, i64 probability) {
      bool truth = masks[(1 + label) * n_words + word] >> row % 64 & 1;
      weights[(1 + label) * n_rows + row] =
          (truth ? CERTAIN - probability : probability) * weights[row] >> shift;
    };
    switch (loss) { LOSSES }
  }
}
