// See `Coverage.tally`. A column's rules are those from `firsts[column]` up to the next column's,
// each a line of `covers` and a value. A thread takes a row, so a warp shares each word.
extern "C" __global__ void tally(const u64* covers, i64 n_words, i64 n_rows, const int* firsts,
                                 int n_columns, const int* lines, const i64* values, int highest,
                                 i64* results) {
  for (i64 task = thread_number(); task < n_columns * n_rows; task += thread_count()) {
    i64 column = task / n_rows, row = task % n_rows, result = 0;
    for (int k = firsts[column]; k < firsts[column + 1]; k++) {
      if (!(covers[lines[k] * n_words + row / 64] >> row % 64 & 1)) continue;
      result = highest ? greatest(result, values[k]) : result + values[k];
    }
    results[row * n_columns + column] = result;
  }
}
