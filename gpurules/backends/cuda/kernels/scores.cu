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

__device__ inline double laplace(double p, double n, const Heuristic& heuristic) {
  return (p + heuristic.prior_p) / (p + n + heuristic.prior_total);
}

__device__ inline double chi_square(double p, double n, double total_p, double total_n) {
  double total = total_p + total_n;
  double d = p * total_n - n * total_p;
  double divisor = (p + n) * (total - p - n) * total_p * total_n;
  return total * d * fabs(d) / (divisor + 1e-300);
}

__device__ inline Score score(const Heuristic& heuristic, double p, double n, double total_p,
                              double total_n) {
  int kind = heuristic.kind;
  if (kind == UNIQUE_POSITIVE) return {p, n == 0};
  if (kind == UNIQUE_NEGATIVE) return {total_n - n, p == total_p && n < total_n};
  if (kind == OVERLAP) return {p - n, n > 0 && (p < total_p || n < total_n)};
  if (kind == CHI_SQUARE) return {chi_square(p, n, total_p, total_n), true};
  if (kind == LAPLACE) return {laplace(p, n, heuristic), true};
  double improvement = laplace(p, n, heuristic) / laplace(total_p, total_n, heuristic);
  if (improvement > 1) return {p * ln(improvement), true};
  return {0, false};
}
