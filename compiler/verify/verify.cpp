// Chooses the cases to prove, and sums up their outcomes.
#include "compiler/verify/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>
#include <thread>

#include "compiler/verify/fault.hpp"
#include "compiler/verify/placements.hpp"
#include "compiler/verify/prove.hpp"

namespace tutti::compiler {
namespace {

constexpr std::int64_t max_work_per_size = 300 * default_budget;

/// The cases of one size: `roots` roots from that of `first` onwards, each in every placement.
struct Cases {
  Case first;
  int roots = 1;
  std::vector<NamedPlacement> placements;

  [[nodiscard]] std::int64_t count() const { return roots * std::ssize(placements); }
  [[nodiscard]] const NamedPlacement& placement(std::int64_t index) const {
    return placements[index % std::ssize(placements)];
  }

  Case operator[](std::int64_t index) const {
    const auto root = static_cast<int>(first.root + index / std::ssize(placements));
    return {first.size, index < std::ssize(placements) ? root : root % first.size, placement(index).hosts,
            first.parameters, placement(index).levels};
  }
};

Cases cases_of(const dsl::Definition& definition, const Case& group, Roots roots) {
  const bool every_root = roots == Roots::all && dsl::traits(definition.kind).rooted;
  return {group, every_root ? std::max(group.size, 1) : 1, {{"", group.hosts, group.levels}}};
}

Cases cases_of(const dsl::Definition& definition, const Sweep& sweep, int size) {
  const int root = dsl::traits(definition.kind).rooted ? sweep.root.value_or(0) : 0;
  Cases cases = cases_of(definition, {size, root, sweep.hosts, sweep.parameters, sweep.levels},
                         sweep.root ? Roots::given : Roots::all);
  if (root >= size && size > 0) cases.roots = 0;
  // A group that is too large for any proof is refused in its first case, which then needs no placement.
  if (!definition.reads_hosts || size < 1 || size > Meter::max_ranks) return cases;
  if (sweep.machine) {
    cases.placements = {{name_of(*sweep.machine), sweep.machine->hosts(size), sweep.machine->levels(size)}};
  } else if (sweep.hosts.empty()) {
    cases.placements = standard_placements(size, definition.reads_levels);
  } else {
    cases.placements.front().name = placement_text(size, sweep.hosts, sweep.levels);
  }
  return cases;
}

/// "at 6 ranks (root 2, hosts 0,0,1,1,2,2)".
std::string case_text(const dsl::Definition& definition, const Case& group) {
  std::vector<std::string> details;
  if (dsl::traits(definition.kind).rooted) details.push_back(fmt::format("root {}", group.root));
  if (definition.reads_hosts && !(group.hosts.empty() && group.levels.empty()))
    details.push_back(placement_text(group.size, group.hosts, group.levels));
  for (const auto& [name, value] : group.parameters) details.push_back(fmt::format("{}={}", name, value));
  const std::string size = "at " + counted(group.size, "rank");
  return details.empty() ? size : fmt::format("{} ({})", size, fmt::join(details, ", "));
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (!name.empty() && std::ranges::find(names, name) == names.end()) names.push_back(name);
}

std::string sizes_text(const std::vector<int>& sizes) {
  return (sizes.size() == 1 ? "size " : "sizes ") + as_ranges(sizes);
}

class Verifier {
 public:
  explicit Verifier(const dsl::Definition& definition, unsigned threads = 1,
                    std::function<void(const Case&)> on_case = {})
      : definition_(definition), threads_(threads), on_case_(std::move(on_case)) {
    verdict_.properties = applicable_properties(definition.kind);
  }

  [[nodiscard]] bool failed() const { return verdict_.failure.has_value(); }
  [[nodiscard]] std::int64_t proved() const { return verdict_.cases; }

  /// Throws `OverLimit`, as soon as the first case shows that the others won't fit.
  void check_size(const Cases& cases, Meter& meter) {
    const std::int64_t proved_before = proved();
    const std::int64_t work_before = meter.work();
    for (std::int64_t i = 0; i < cases.count(); ++i) {
      const Case group = cases[i];
      if (on_case_) on_case_(group);
      const std::int64_t proved_earlier = proved();
      std::vector<Expansion> ranks;
      if (!attempt(group, [&] { ranks = expand_group(definition_, group, meter); })) return;
      if (!attempt(group, [&] { record(prove(definition_, std::move(ranks), meter, {}, threads_)); })) {
        prefer_evaluation_error(cases, i + 1, meter);
        return;
      }
      add_once(proved() > proved_earlier ? verdict_.placements : verdict_.refused_placements,
               cases.placement(i).name);
      if (i == 0) meter.foresee(Cost{.work = meter.work() - work_before}.times(cases.count() - 1));
    }
    if (cases.count() > 0)
      (proved() > proved_before ? verdict_.sizes : verdict_.refused_sizes).push_back(cases.first.size);
  }

  /// The same, where going over the limit is a failure.
  void check_size(const Cases& cases) {
    const std::int64_t proved_before = proved();
    try {
      Meter meter(max_work_per_size);
      check_size(cases, meter);
    } catch (const OverLimit& limit) {
      const char* advice = cases.roots > 1 && proved() > proved_before ? "one root" : "a smaller group";
      const std::string message = fmt::format("the proof would take {}; check {}", limit.what(), advice);
      fail(Fault(dsl::Code::limit, *definition_.where, message, {}), cases.first);
    }
  }

  /// Evaluates only the first rank of a group. False if that fails or is refused.
  bool check_applies(const Case& group) {
    Expander expander(definition_, group);
    attempt(group, [&] {
      const Expansion first = expand_rank(expander, 0);
      if (const auto* refusal = std::get_if<Refusal>(&first)) {
        record(*refusal);
        verdict_.refused_sizes.push_back(group.size);
      }
    });
    return !failed() && verdict_.refused_sizes.empty();
  }

  Verdict finish() {
    if (!verdict_.sound()) verdict_.properties = {};
    for (const std::string& name : verdict_.placements) std::erase(verdict_.refused_placements, name);
    verdict_.note =
        verdict_.sizes.empty() ? "verified at no size" : "verified at " + sizes_text(verdict_.sizes);
    return std::move(verdict_);
  }

 private:
  template <typename Stage>
  bool attempt(const Case& group, Stage stage) {
    try {
      stage();
      return true;
    } catch (const Fault& fault) {
      fail(fault, group);
      return false;
    }
  }

  void fail(const Fault& fault, const Case& group) {
    Failure& failure = verdict_.failure.emplace(std::move(fault.failure()));
    failure.group = group;
    failure.diagnostic.remark.message.insert(0, case_text(definition_, group) + ", ");
  }

  /// At the failing size, errors from evaluating come before the rest, whatever their root and placement.
  void prefer_evaluation_error(const Cases& cases, std::int64_t first, Meter& meter) {
    // A fault is in hand, so a large group gets a few seconds to show a better one.
    Meter brief(std::min(meter.work_left(), 10 * default_budget));
    try {
      for (std::int64_t i = first; i < cases.count(); ++i) {
        const Case group = cases[i];
        if (!attempt(group, [&] { expand_group(definition_, group, brief); })) return;
      }
    } catch (const OverLimit&) {
      return;
    }
  }

  void record(const std::variant<Properties, Refusal>& outcome) {
    if (const auto* refusal = std::get_if<Refusal>(&outcome)) {
      if (!verdict_.refusal) verdict_.refusal = dsl::remark_at(*refusal->where, refusal->message);
      return;
    }
    const auto& held = std::get<Properties>(outcome);
    Properties& all = verdict_.properties;
    all = {all.ordered && held.ordered, all.uniform && held.uniform, all.uneven && held.uneven};
    ++verdict_.cases;
  }

  const dsl::Definition& definition_;
  unsigned threads_;
  std::function<void(const Case&)> on_case_;
  Verdict verdict_;
};

/// Tries the default sizes, and then powers of two, for as long as the budget lasts.
void check_smaller_sizes(Verifier& verifier, const dsl::Definition& definition, const Case& group,
                         std::int64_t budget) {
  Meter meter(budget);
  const Sweep sweep{.parameters = group.parameters};
  try {
    for (int size = 1; size < std::min(group.size, Meter::max_ranks) && !verifier.failed();) {
      verifier.check_size(cases_of(definition, sweep, size), meter);
      size = size < largest_default_size ? size + 1 : static_cast<int>(std::bit_ceil(size + 1U));
    }
  } catch (const OverLimit&) {
    return;
  }
}

}  // namespace

Verdict verify(const dsl::Definition& definition, const Case& group) {
  Verifier verifier(definition);
  verifier.check_size(cases_of(definition, group, Roots::given));
  return verifier.finish();
}

Verdict verify(const dsl::Definition& definition, const Sweep& sweep, const SweepObserver& observer) {
  const std::set<int> sizes(sweep.sizes.begin(), sweep.sizes.end());
  std::int64_t done = 0;
  // Only commands sweep. A running job, whose ranks each prove its group, has no CPUs to spare.
  Verifier verifier(definition, std::thread::hardware_concurrency(), [&](const Case& next) {
    if (observer) observer(next, done, std::ssize(sizes));
  });
  for (auto size = sizes.begin(); size != sizes.end() && !verifier.failed(); ++size, ++done) {
    verifier.check_size(cases_of(definition, sweep, *size));
  }
  return verifier.finish();
}

bool is_uneven_in_standard_placements(const dsl::Definition& definition, const Parameters& parameters) {
  // Enough for three hosts of four ranks, and four of three.
  constexpr int largest_size = 12;
  Meter meter(default_budget / 10);
  const Sweep sweep{.root = 0, .parameters = parameters};
  for (int size = 2; size <= largest_size; ++size) {
    const Cases cases = cases_of(definition, sweep, size);
    for (std::int64_t i = 0; i < cases.count(); ++i) {
      try {
        Verifier verifier(definition);
        verifier.check_size(cases_of(definition, cases[i], Roots::given), meter);
        const Verdict verdict = verifier.finish();
        if (verdict.sound() && !verdict.properties.uneven) return false;
      } catch (const OverLimit&) {
        return true;
      } catch (const std::invalid_argument&) {
        break;  // A parameter has no value at this size.
      }
    }
  }
  return true;
}

Verdict verify_group(const dsl::Definition& definition, const Case& group, Roots roots, std::int64_t budget) {
  Verifier verifier(definition);
  std::string shortfall = fmt::format("a group of {} is too large for the verifier's budget", group.size);
  try {
    Meter meter(budget);
    verifier.check_size(cases_of(definition, group, roots), meter);
    return verifier.finish();
  } catch (const OverLimit&) {
    if (verifier.proved() > 0) shortfall += ", except for " + counted(verifier.proved(), "root");
  }
  if (!verifier.check_applies(group)) return verifier.finish();
  check_smaller_sizes(verifier, definition, group, budget);
  Verdict verdict = verifier.finish();
  verdict.complete = false;
  verdict.note = fmt::format("{}; {}", shortfall, verdict.note);
  return verdict;
}

}  // namespace tutti::compiler
