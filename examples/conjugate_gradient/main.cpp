// Solves Poisson's equation on a square grid by pipelined conjugate gradients, after Ghysels and Vanroose.
// Both dot products of an iteration travel in one allreduce, compiled ahead of time, while the matrix is
// applied.
//
//   tutti run -n 4 conjugate_gradient [POINTS_PER_SIDE]
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <tutti/tutti.hpp>
#include <vector>

#include "conjugate_gradient_schedules.hpp"

namespace {

using Vector = std::vector<double>;

constexpr double tolerance = 1e-8;
/// Rounding lets the true residual drift from the one that the iteration carries along.
constexpr double accepted_residual = 100 * tolerance;
constexpr std::size_t max_side = 8192;

/// The five-point Laplacian with zero beyond the border. Each rank holds a strip of the grid's lines.
class Laplacian {
 public:
  Laplacian(tutti::Communicator& world, std::size_t side)
      : side_(side), neighbors_(world.duplicate()), edges_(2 * side), halo_(2 * side) {
    neighbors_.use(tutti::compiled::alltoall_direct());
    const auto rank = static_cast<std::size_t>(world.rank());
    const auto size = static_cast<std::size_t>(world.size());
    first_line_ = side * rank / size;
    lines_ = side * (rank + 1) / size - first_line_;
    counts_.resize(size);
    offsets_.resize(size);
    if (rank > 0) counts_[rank - 1] = side;
    if (rank + 1 < size) {
      counts_[rank + 1] = side;
      offsets_[rank + 1] = static_cast<std::ptrdiff_t>(side);
    }
  }

  [[nodiscard]] std::size_t first_point() const { return first_line_ * side_; }
  [[nodiscard]] std::size_t points() const { return lines_ * side_; }

  /// Sets `y` to the matrix times `x`, and keeps `meanwhile` moving.
  void apply(const Vector& x, Vector& y, tutti::Request& meanwhile) {
    exchange_edges(x);
    for (std::size_t line = 0; line < lines_; ++line) {
      const double* here = &x[line * side_];
      const double* above = line == 0 ? halo_.data() : here - side_;
      const double* below = line + 1 == lines_ ? &halo_[side_] : here + side_;
      for (std::size_t i = 0; i < side_; ++i) {
        const double beside = (i > 0 ? here[i - 1] : 0) + (i + 1 < side_ ? here[i + 1] : 0);
        y[line * side_ + i] = 4 * here[i] - beside - above[i] - below[i];
      }
      meanwhile.test();
    }
  }

  Vector times(const Vector& x) {
    Vector y(x.size());
    tutti::Request nothing;
    apply(x, y, nothing);
    return y;
  }

 private:
  void exchange_edges(const Vector& x) {
    std::copy_n(x.data(), side_, edges_.data());
    std::copy_n(&x[points() - side_], side_, &edges_[side_]);
    const tutti::Rows rows{counts_, offsets_};
    neighbors_.alltoallv(edges_, rows, halo_, rows);
  }

  std::size_t side_;
  std::size_t first_line_ = 0;
  std::size_t lines_ = 0;
  tutti::Communicator neighbors_;  ///< Of its own, since a communicator runs one call at a time.
  Vector edges_;                   ///< This strip's first line, then its last.
  Vector halo_;                    ///< The line above the strip, then the one below.
  std::vector<std::size_t> counts_;
  std::vector<std::ptrdiff_t> offsets_;
};

double local_dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

struct Solution {
  Vector x;
  std::size_t iterations = 0;
  tutti::Report dot_products = {};
};

/// Besides the residual r and the direction p, it carries w = Ar, s = Ap and z = As, so that the only product
/// with the matrix, q = Aw, does not depend on the dot products.
Solution solve(tutti::Communicator& world, Laplacian& matrix, const Vector& b, std::size_t max_iterations) {
  const Vector zero(b.size());
  Vector r = b;
  Vector w = matrix.times(r);
  Vector p = zero;
  Vector s = zero;
  Vector z = zero;
  Vector q = zero;
  std::array<double, 2> dots{};
  tutti::Persistent sum = world.persistent().allreduce(dots);
  Solution solution{zero};
  double goal = 0;
  double alpha = 1;
  double last_rr = 1;
  for (; solution.iterations < max_iterations; ++solution.iterations) {
    dots = {local_dot(r, r), local_dot(w, r)};
    sum.start();
    matrix.apply(w, q, sum);
    sum.wait();

    const auto [rr, wr] = dots;
    if (solution.iterations == 0) goal = tolerance * tolerance * rr;
    if (rr <= goal) break;
    const double beta = solution.iterations == 0 ? 0 : rr / last_rr;
    alpha = rr / (wr - beta * rr / alpha);
    last_rr = rr;
    for (std::size_t i = 0; i < b.size(); ++i) {
      z[i] = q[i] + beta * z[i];
      s[i] = w[i] + beta * s[i];
      p[i] = r[i] + beta * p[i];
      solution.x[i] += alpha * p[i];
      r[i] -= alpha * s[i];
      w[i] -= alpha * z[i];
    }
  }
  solution.dot_products = sum.report();
  return solution;
}

/// |b - Ax| / |b|, worked out afresh.
double relative_residual(tutti::Communicator& world, Laplacian& matrix, const Vector& b, const Vector& x) {
  Vector residual = matrix.times(x);
  for (std::size_t i = 0; i < b.size(); ++i) residual[i] -= b[i];
  std::array squares{local_dot(residual, residual), local_dot(b, b)};
  world.allreduce(squares);
  return std::sqrt(squares[0] / squares[1]);
}

bool run(tutti::Communicator& world, std::size_t side) {
  Laplacian matrix(world, side);
  Vector b(matrix.points());
  for (std::size_t i = 0; i < b.size(); ++i) b[i] = static_cast<double>(1 + (matrix.first_point() + i) % 7);

  world.use(tutti::compiled::allreduce_dot_products());
  const auto start = std::chrono::steady_clock::now();
  const Solution solution = solve(world, matrix, b, 10 * side);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const double residual = relative_residual(world, matrix, b, solution.x);
  const bool solved = residual <= accepted_residual;
  if (world.rank() == 0) {
    const std::string schedule(solution.dot_products.schedule);
    const std::string engine(name_of(solution.dot_products.engine));
    std::printf("%s: residual %.2e after %zu iterations in %.6f s on %d ranks, with %s (%s)\n",
                solved ? "solved" : "NOT SOLVED", residual, solution.iterations, seconds.count(),
                world.size(), schedule.c_str(), engine.c_str());
  }
  return solved;
}

}  // namespace

int main(int argc, char** argv) try {
  auto world = tutti::Communicator::from_launcher();
  char* rest = nullptr;
  const std::size_t side = argc > 1 ? std::strtoul(argv[1], &rest, 10) : 128;
  if (argc > 2 || (rest != nullptr && *rest != '\0') || side < static_cast<std::size_t>(world.size()) ||
      side > max_side) {
    std::fprintf(stderr, "usage: %s [POINTS_PER_SIDE], from the number of ranks to %zu\n", argv[0], max_side);
    return 2;
  }
  return run(world, side) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
