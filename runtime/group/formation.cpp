#include "runtime/group/formation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "compiler/base/hash.hpp"
#include "runtime/base/start_deadline.hpp"
#include "runtime/topology/crowding.hpp"
#include "runtime/topology/place_table.hpp"

namespace tutti::runtime {
namespace {

struct Introduction {
  Contact contact;
  std::uint64_t group = 0;
  std::uint64_t agreement = 0;
  CpuSet cpus;
  CpuQuotas quotas;
  Place place;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::uint64_t failed = 0;
};

struct Reachability {
  Listeners listeners;
  PlaceInHost place;
  std::uint16_t failed = 0;
};

struct Statement {
  Cause cause = Cause::argument;
  std::array<char, 1023> text{};
  [[nodiscard]] std::string string() const {
    return {text.begin(), std::find(text.begin(), text.end(), '\0')};
  }
};

template <class T>
std::vector<T> gather(const Bootstrap& bootstrap, const T& mine) {
  static_assert(std::is_trivially_copyable_v<T>);
  if (bootstrap.size == 1) return {mine};
  std::vector<T> all(static_cast<std::size_t>(bootstrap.size));
  bootstrap.allgather(&mine, all.data(), sizeof mine);
  return all;
}

std::vector<Statement> gather_statements(const Bootstrap& bootstrap, Cause cause, std::string_view text) {
  Statement mine{cause};
  text.copy(mine.text.data(), mine.text.size());
  return gather(bootstrap, mine);
}

std::optional<Error> failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return Error(Cause::resource, error.what());
  }
  return std::nullopt;
}

template <class T>
void throw_if_any_failed(const Bootstrap& bootstrap, const std::vector<T>& all,
                         const std::optional<Error>& own) {
  const auto first = std::find_if(all.begin(), all.end(), [](const T& entry) { return entry.failed != 0; });
  if (first == all.end()) return;
  const auto statements =
      own ? gather_statements(bootstrap, own->cause(), own->what()) : gather_statements(bootstrap, {}, "");
  if (own) throw Error(*own);
  const auto rank = static_cast<std::size_t>(first - all.begin());
  throw Error(std::min(statements[rank].cause, Cause::transport),
              fmt::format("rank {} failed during set-up: {}", rank, statements[rank].string()));
}

void throw_if_any_differs(const Bootstrap& bootstrap, const std::vector<Introduction>& all,
                          const std::string& agreement) {
  const auto odd = std::find_if(all.begin(), all.end(),
                                [&](const auto& entry) { return entry.agreement != all[0].agreement; });
  if (odd == all.end()) return;
  const std::vector<Statement> statements = gather_statements(bootstrap, Cause::mismatch, agreement);
  const auto rank = static_cast<std::size_t>(odd - all.begin());
  std::istringstream first{statements[0].string()};
  std::istringstream second{statements[rank].string()};
  std::string a;
  std::string b;
  while (std::getline(first, a) && std::getline(second, b) && a == b) continue;
  throw Error(Cause::mismatch,
              fmt::format("ranks disagree on their settings: rank 0 has {}, and rank {} has {}", a, rank, b));
}

void check_numbering(const std::vector<Introduction>& all) {
  for (std::size_t place = 0; place < all.size(); ++place) {
    if (all[place].rank == static_cast<int>(place) && all[place].size == std::ssize(all)) continue;
    throw Error(Cause::mismatch, fmt::format("the launcher's exchange put rank {} of {} in place {} of {}",
                                             all[place].rank, all[place].size, place, all.size()));
  }
}

void check_distinct(const std::vector<Introduction>& all) {
  std::map<std::uint64_t, int> ranks;
  for (const Introduction& entry : all) {
    const auto [first, is_new] = ranks.emplace(entry.contact.id, entry.rank);
    if (is_new) continue;
    throw Error(Cause::argument,
                fmt::format("ranks {} and {} share a context; each thread that is a rank needs its own",
                            first->second, entry.rank));
  }
}

void find_crowding(const std::vector<Introduction>& all, Members& members) {
  std::map<std::uint64_t, MachineLoad> machines;
  for (const Introduction& entry : all) machines[entry.contact.machine].add_rank(entry.cpus, entry.quotas);
  for (const auto& [machine, load] : machines) {
    if (!load.is_crowded()) continue;
    members.crowded = true;
    members.crowded_here |= machine == all[members.rank].contact.machine;
  }
}

/// Ranks that may all run on the same CPUs, as unbound ones may, are in one place whatever hwloc would say.
bool are_bound_apart(const std::vector<Introduction>& all, const Introduction& mine) {
  return std::ranges::any_of(all, [&](const Introduction& other) {
    return other.contact.machine == mine.contact.machine && other.cpus != mine.cpus;
  });
}

/// Each rank can look the others' CPUs up by itself, should a schedule ask.
std::shared_ptr<const PlaceTable> places_on_one_machine(const std::vector<Introduction>& all) {
  std::vector<Place> places;
  std::vector<CpuSet> bindings;
  const bool needs_discovery = are_bound_apart(all, all.front());
  for (const Introduction& entry : all) {
    places.push_back(entry.place);
    if (needs_discovery) bindings.push_back(entry.cpus);
  }
  return std::make_shared<const PlaceTable>(std::move(places), std::move(bindings));
}

/// A group that spans machines takes a second exchange. Only then does a rank listen on an outside address,
/// and only now can it tell other machines where it runs on its own.
std::shared_ptr<const PlaceTable> meet_other_machines(const Bootstrap& bootstrap, Endpoint& endpoint,
                                                      const std::vector<Introduction>& introductions,
                                                      std::vector<Contact>& contacts) {
  const Introduction& own = introductions[bootstrap.rank];
  Reachability mine{.place = own.place.in_host};
  const std::optional<Error> failure = failure_of([&] {
    outlast_shortage(endpoint.settings(), [&] {
      mine.listeners = endpoint.control().listen_outside(
          choose_addresses(endpoint.settings().interface, endpoint.options().route));
      if (mine.place == PlaceInHost{} && are_bound_apart(introductions, own))
        mine.place = discover_places({&own.cpus, 1}).front();
    });
  });
  mine.failed = failure ? 1 : 0;
  const std::vector<Reachability> all = gather(bootstrap, mine);
  throw_if_any_failed(bootstrap, all, failure);
  std::vector<Place> places(all.size());
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    contacts[rank].listeners = all[rank].listeners;
    places[rank] = {introductions[rank].place.leaf_switch, all[rank].place};
  }
  return std::make_shared<const PlaceTable>(std::move(places));
}

/// The group connects to the next rank in any case. Exchanging arenas with it now spares the first call a
/// wait for two control threads, which then have to take their CPUs from ranks that are spinning.
void meet_next_rank(const Group& group) {
  Endpoint& endpoint = *group.endpoint();
  const Contact& next = group.members().contact((group.rank() + 1) % group.size());
  const bool will_share_memory =
      next.host == endpoint.contact().host && endpoint.settings().transports.front() == Transport::shm;
  if (group.size() > 1 && will_share_memory && !group.members().crowded_here)
    endpoint.neighbors().meet_early(next, endpoint.control());
}

}  // namespace

std::unique_ptr<Group> form_group(const Bootstrap& bootstrap, const std::function<Setup()>& set_up) {
  if (bootstrap.size < 1 || bootstrap.size > max_group_size || bootstrap.rank < 0 ||
      bootstrap.rank >= bootstrap.size) {
    throw Error(Cause::argument,
                fmt::format("there is no rank {} in a group of {}; a group has 1 to {} ranks", bootstrap.rank,
                            bootstrap.size, max_group_size));
  }
  Setup setup;
  Introduction mine{.cpus = own_cpus(), .rank = bootstrap.rank, .size = bootstrap.size};
  const std::optional<Error> failure = failure_of([&] {
    setup = set_up();
    setup.agreement = fmt::format("Tutti {}\n{}{}", TUTTI_VERSION, setup.endpoint->settings().shared_text(),
                                  setup.agreement);
    mine.contact = setup.endpoint->contact();
    mine.place = stated_place(setup.endpoint->settings());
    if (bootstrap.size > 1) mine.quotas = own_cpu_quotas();
    mine.group = random_word() | 1;
    mine.agreement = compiler::Hash{}.add(setup.agreement).value();
  });
  mine.failed = failure ? 1 : 0;

  const std::vector<Introduction> all = gather(bootstrap, mine);
  check_numbering(all);
  throw_if_any_failed(bootstrap, all, failure);
  throw_if_any_differs(bootstrap, all, setup.agreement);
  check_distinct(all);

  std::vector<Contact> contacts(all.size());
  std::transform(all.begin(), all.end(), contacts.begin(),
                 [](const Introduction& entry) { return entry.contact; });
  const auto is_here = [&](const Contact& contact) { return contact.machine == mine.contact.machine; };
  auto places = std::ranges::all_of(contacts, is_here)
                    ? places_on_one_machine(all)
                    : meet_other_machines(bootstrap, *setup.endpoint, all, contacts);
  Members members{.group = all[0].group,
                  .lineage = {all[0].group},
                  .rank = bootstrap.rank,
                  .contacts = std::make_shared<const std::vector<Contact>>(std::move(contacts)),
                  .place_table = std::move(places)};
  find_crowding(all, members);
  setup.endpoint->neighbors().fit_to_machine(std::ranges::count_if(*members.contacts, is_here),
                                             members.crowded_here);
  auto group = std::make_unique<Group>(std::move(setup.endpoint), std::move(members));
  meet_next_rank(*group);
  return group;
}

}  // namespace tutti::runtime
