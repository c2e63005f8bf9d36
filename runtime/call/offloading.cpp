#include "runtime/call/offloading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tutti/operators.hpp>

#include "compiler/backends/tasks/demand.hpp"
#include "compiler/base/hash.hpp"
#include "runtime/offload/fabric.hpp"
#include "runtime/offload/posting.hpp"
#include "runtime/offload/queue.hpp"

namespace tutti::api {
namespace {

/// What a rank tells the others when a group forms.
struct Readiness {
  std::uint64_t abilities = 0;  ///< A hash.
  std::array<char, 248> lack{};
};

/// In elements, or in bytes if the kind does not reduce. It is 0 for rows that only some ranks know.
std::uint64_t longest_row(const Call& call, const Query& query) {
  const bool reduces = dsl::traits(call.kind).reduces;
  if (!query.needs.uneven) return reduces ? call.count : query.bytes.value_or(0);
  return reduces ? std::ranges::max(call.input_rows->counts) : 0;
}

}  // namespace

std::string obstacle_in_operator(const Call& call) {
  if (call.user.kernel != nullptr) return "a network card can't run a user's operator";
  if (call.op == Op::avg) return "no atomic divides, as avg needs";
  if (is_located(call.op)) return fmt::format("no atomic computes {}", runtime::name_of(call.op));
  if (is_floating(call.type) && (call.op == Op::min || call.op == Op::max)) {
    return fmt::format("an atomic {} of {} treats NaN and signed zeros otherwise than the other engines do",
                       runtime::name_of(call.op), runtime::name_of(call.type));
  }
  return {};
}

void Offloading::open(const runtime::Settings& settings) {
  const std::string& engine = settings.text_of("TUTTI_ENGINE");
  wish_ = engine == "offload" ? Wish::demanded : engine == "prefer-offload" ? Wish::preferred : Wish::none;
  if (wish_ == Wish::none) return;
  try {
    if (!settings.trace_file.empty())
      throw Error(Cause::argument, "with TUTTI_TRACE calls run on the interpreter");
    fabric_ = std::make_shared<runtime::offload::Fabric>(settings);
  } catch (const Error& error) {
    if (wish_ == Wish::demanded)
      throw Error(error.cause(), fmt::format("offload was asked for, but {}", error.what()));
    own_lack_ = error.what();
  }
}

std::string Offloading::agreement() const {
  constexpr std::array names{"a host engine", "TUTTI_ENGINE=prefer-offload", "TUTTI_ENGINE=offload"};
  return fmt::format("{}\n", names[static_cast<std::size_t>(wish_)]);
}

void Offloading::listen(runtime::Control& control) const {
  if (fabric_) control.set_responder(std::bind_front(&runtime::offload::Fabric::respond, fabric_));
}

void Offloading::compare(const runtime::Bootstrap& bootstrap, const runtime::Members& members) {
  if (wish_ == Wish::none) return;
  Readiness mine{fabric_ ? fabric_->abilities().hash() : 0};
  own_lack_.copy(mine.lack.data(), mine.lack.size() - 1);
  std::vector<Readiness> all(bootstrap.size, mine);
  if (bootstrap.size > 1) bootstrap.allgather(&mine, all.data(), sizeof mine);

  std::string lack;
  for (int rank = 0; rank < bootstrap.size && lack.empty(); ++rank) {
    all[rank].lack.back() = '\0';
    if (all[rank].lack.front() != '\0') {
      lack = fmt::format("on rank {}, {}", rank, all[rank].lack.data());
    } else if (all[rank].abilities != all[0].abilities) {
      lack = fmt::format("ranks 0 and {} have different providers, or providers with different limits", rank);
    }
  }
  if (!lack.empty() && wish_ == Wish::demanded)
    throw Error(Cause::mismatch, "offload was asked for, but " + lack);
  const std::lock_guard lock(mutex_);
  lacks_[members.contacts] = std::move(lack);
}

std::unique_ptr<GroupOffloading> Offloading::for_group(runtime::Group& group, const Placement& placement) {
  if (wish_ == Wish::none) return nullptr;
  const std::lock_guard lock(mutex_);
  return std::make_unique<GroupOffloading>(*this, group, placement, lacks_.at(group.members().contacts));
}

std::shared_ptr<const compiler::TaskDemand> GroupOffloading::demand_of(const Algorithm& algorithm,
                                                                       const Query& query) {
  const std::uint64_t key = compiler::Hash{}
                                .add(algorithm.identity)
                                .add(placement_key(algorithm, placement_))
                                .add(query.root)
                                .add(query.needs.uneven)
                                .value();
  const std::lock_guard lock(job_.mutex_);
  std::shared_ptr<const compiler::TaskDemand> demand = job_.demands_.find(key);
  if (demand) return demand;
  try {
    demand = std::make_shared<const compiler::TaskDemand>(
        compiler::demand_of(algorithm.definition, case_of(algorithm, placement_, query.root),
                            query.needs.uneven, job_.fabric_->abilities().tasks));
  } catch (...) {
    rethrow_as_error();
  }
  job_.demands_.add(key, demand, 1);
  return demand;
}

std::string GroupOffloading::find_obstacle(const Binding& binding, const Call& call,
                                           const Arguments& arguments) {
  if (!lack_.empty()) return lack_;
  const runtime::offload::Abilities& abilities = job_.fabric_->abilities();
  const bool reduces = dsl::traits(call.kind).reduces;
  if (std::string obstacle = reduces ? obstacle_in_operator(call) : ""; !obstacle.empty()) return obstacle;
  const std::uint64_t atomic_elements =
      reduces ? runtime::offload::atomic_elements(abilities, call.type, call.op) : 1;
  if (atomic_elements == 0) {
    return fmt::format("the provider {} can't defer the atomics for a {} of {}", abilities.provider,
                       runtime::name_of(call.op), runtime::name_of(call.type));
  }
  const Query query = arguments.query();
  const auto demand = demand_of(*binding.recipe->choice.algorithm, query);
  const std::uint64_t count = longest_row(call, query);
  if (demand->most_tasks(count, atomic_elements, reduces && is_floating(call.type)) > abilities.tasks) {
    return fmt::format(
        "a rank may need too many tasks: the limit is {} (TUTTI_OFFLOAD_TASKS){}", abilities.tasks,
        reduces ? fmt::format(", and an atomic covers {} of its elements", atomic_elements) : "");
  }
  if (demand->counters > abilities.counters) {
    return fmt::format("a rank needs too many counters: {}, and the limit is {} (TUTTI_OFFLOAD_COUNTERS)",
                       demand->counters, abilities.counters);
  }
  if (demand->most_written(count) > abilities.longest_write / binding.program->element_bytes())
    return fmt::format("the provider {} writes at most {} bytes at a time", abilities.provider,
                       abilities.longest_write);
  return {};
}

void GroupOffloading::decide(Binding& binding, const Call& call, const Arguments& arguments) {
  compiler::Program& program = *binding.program;
  program.set_tasks(nullptr);
  binding.reason = binding.transports = {};
  if (const std::string obstacle = find_obstacle(binding, call, arguments); !obstacle.empty()) {
    if (job_.wish_ == Offloading::Wish::demanded)
      throw Error(Cause::unavailable,
                  fmt::format("can't offload {}: {}", program.signature().text(), obstacle));
    binding.reason =
        intern(fmt::format("{}; not offloaded, since {}", binding.recipe->choice.reason, obstacle));
    return;
  }
  const runtime::offload::Abilities& abilities = job_.fabric_->abilities();
  compiler::TaskOptions options{.width = abilities.width};
  if (dsl::traits(call.kind).reduces) {
    options.atomic_elements = runtime::offload::atomic_elements(abilities, call.type, call.op);
    if (is_floating(call.type)) options.floating_elements = call.count;
  }
  if (!has_offloader_)
    group_.set_offloader(runtime::offload::make_queue(job_.fabric_, *group_.endpoint(), group_.members()));
  has_offloader_ = true;
  program.set_tasks(std::make_shared<const compiler::TaskList>(compiler::lower_to_tasks(program, options)));
  binding.transports = intern("libfabric/" + abilities.provider);
}

}  // namespace tutti::api
