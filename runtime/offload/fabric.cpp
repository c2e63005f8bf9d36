#include "runtime/offload/fabric.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "compiler/base/hash.hpp"
#include "runtime/base/text.hpp"

namespace tutti::runtime::offload {
namespace {

using namespace std::chrono_literals;

enum class Word : std::uint8_t { request, answer, failure };

/// A process listens outside its machine only if its job spans several.
IpAddress host_of(const Contact& contact) {
  const Listeners::Entry& outside = contact.listeners.entries.front();
  return outside.port == 0 ? IpAddress::loopback() : outside.address;
}

/// libfabric has no query for what a provider can defer, so this tries each kind of work on the process
/// itself.
void try_deferring(Provider& provider, Abilities& abilities) {
  std::array<std::uint32_t, 3> words{};
  Station station(provider, random_word(), IpAddress::loopback());
  Port& port = *station.port;
  const Counter start = port.open_counter();
  Work work{.trigger = start,
            .advances = station.progress.counter,
            .to = station.own_address,
            .key = station.group,
            .source = &words[1],
            .bytes = sizeof words[0],
            .type = Type::u32,
            .compare = &words[1],
            .result = &words[2]};
  port.begin_batch(4);
  port.expose(words.data(), sizeof words[0], work.key, {});
  const auto perform = [&](Work::Kind kind) {
    work.kind = kind;
    port.defer(work);
    ++station.progress.end;
    for (const auto deadline = Clock::now() + 10s; port.read(work.advances) < station.progress.end;) {
      if (Clock::now() > deadline || port.take_failure())
        throw Error(Cause::transport, "its work does not finish");
      std::this_thread::sleep_for(100us);
    }
  };
  try {
    perform(Work::Kind::add);
    perform(Work::Kind::write);
  } catch (const Error& error) {
    throw Error(Cause::unavailable,
                fmt::format("the provider {} can't run a task list: {}", abilities.provider, error.what()));
  }
  const Abilities told = abilities;
  abilities.atomic = {};
  abilities.swap = {};
  try {
    perform(Work::Kind::atomic);
    abilities.atomic = told.atomic;
    perform(Work::Kind::swap);
    abilities.swap = told.swap;
  } catch (const Error&) {
    // Calls that need what is left at zero are refused, with that reason.
    return;
  }
  port.end_oldest_batch();
}

}  // namespace

std::uint64_t Abilities::hash() const {
  compiler::Hash hash;
  hash.add(provider).add(tasks).add(counters).add(width).add(longest_write);
  for (int type = 0; type < compiler::type_count; ++type) {
    for (const std::uint64_t elements : atomic[type]) hash.add(elements);
    hash.add(swap[type]);
  }
  return hash.value();
}

Fabric::Fabric(const Settings& settings)
    : provider_(open_provider(settings)), abilities_(provider_->abilities()) {
  try_deferring(*provider_, abilities_);
  if (const auto tasks = parse_integer(settings.text_of("TUTTI_OFFLOAD_TASKS"))) abilities_.tasks = *tasks;
  if (const auto counters = parse_integer(settings.text_of("TUTTI_OFFLOAD_COUNTERS")))
    abilities_.counters = *counters;
  // A step may have a write under way for each counter of its links, and none of them may wait for another.
  abilities_.counters = std::min(abilities_.counters, abilities_.width + 1);
}

std::shared_ptr<Station> Fabric::station(std::uint64_t group, const Contact& self) {
  const std::lock_guard lock(mutex_);
  return station_at(group, host_of(self));
}

const std::shared_ptr<Station>& Fabric::station_at(std::uint64_t group, const IpAddress& host) {
  if (!stations_.contains(group))
    stations_.emplace(group, std::make_shared<Station>(*provider_, group, host));
  return stations_.at(group);
}

void Fabric::forget_station(std::uint64_t group) {
  const std::lock_guard lock(mutex_);
  stations_.erase(group);
}

/// The request names the peer's own address, which its control thread may not know yet.
Packet Fabric::link_request(Station& station, const Contact& peer) {
  Packet request;
  request.put(Word::request).put(station.port->name());
  for (const std::uint8_t byte : host_of(peer).bytes) request.put(byte);
  return request;
}

Packet Fabric::answer(std::uint64_t peer, std::uint64_t group, const std::string& name,
                      const IpAddress& host) try {
  Station& station = *station_at(group, host);
  const std::lock_guard lock(station.mutex);
  Station::Link& link = station.link_to(peer);
  if (!link.address) link.address = station.port->add_peer(name);
  return std::move(Packet{}.put(Word::answer).put(station.port->name()));
} catch (const std::exception& error) {
  return std::move(Packet{}.put(Word::failure).put(error.what()));
}

std::optional<Packet> Fabric::respond(std::uint64_t peer, std::uint64_t group, Packet message) {
  const auto word = message.get<Word>();
  const std::string text = message.get_text();
  const std::lock_guard lock(mutex_);
  if (word == Word::request) {
    IpAddress host;
    for (std::uint8_t& byte : host.bytes) byte = message.get<std::uint8_t>();
    return answer(peer, group, text, host);
  }
  const auto station = stations_.find(group);
  if (station == stations_.end()) return std::nullopt;
  const std::lock_guard station_lock(station->second->mutex);
  try {
    Station::Link& link = station->second->link_to(peer);
    if (word == Word::failure) throw Error(Cause::peer, text);
    if (!link.address) link.address = station->second->port->add_peer(text);
  } catch (const Error& error) {
    station->second->links[peer].failure = error;
  }
  return std::nullopt;
}

bool Fabric::reserve_tasks(std::uint64_t count) {
  for (std::uint64_t posted = posted_tasks_; posted + count <= abilities_.tasks;) {
    if (posted_tasks_.compare_exchange_weak(posted, posted + count)) return true;
  }
  return false;
}

}  // namespace tutti::runtime::offload
