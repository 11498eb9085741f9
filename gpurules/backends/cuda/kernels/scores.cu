// scores.py and logarithm.py, operation for operation. Compiled without fused multiply-add,
// they give the same bits. CuPy's -ftz flushes only 32-bit floats, and there are none.

struct Heuristic {
  double kind, forms, prior_p, prior_total, min_p;
};

struct Score {
  double value;
  bool admitted;
};

__device__ inline double ln(double x) {
  i64 bits = __double_as_longlong(x);
  i64 exponent = (bits - __double_as_longlong(SQRT_HALF)) >> 52;
  double mantissa = __longlong_as_double(bits - exponent * (1ll << 52));
  double s = (mantissa - 1.0) / (mantissa + 1.0);
  double z = s * s;
  double tail = 1.0 / 11 + z * (1.0 / 13 + z * (1.0 / 15 + z * (1.0 / 17 + z * (1.0 / 19))));
  double atanh_over_s =
      1.0 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * tail))));
  return (double)exponent * LN2 + 2.0 * s * atanh_over_s;
}

// KINDS has a case for each record in scores.py. The host refuses any other kind.
__device__ inline Score score(const Heuristic& heuristic, double p, double n, double total_p,
                              double total_n) {
  double prior_p = heuristic.prior_p, prior_total = heuristic.prior_total;
  switch ((int)heuristic.kind) { KINDS }
  return {0, false};
}
