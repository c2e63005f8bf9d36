#include "runtime/transport/verbs/completions.hpp"

#include <algorithm>

namespace tutti::runtime {
namespace {

/// A queue is pinned memory, so a group's first is small, and each later one serves so many times the links.
constexpr std::size_t growth = 4;
/// What most devices pin for an entry.
constexpr std::size_t entry_bytes = 64;

}  // namespace

Completions::Completions(std::shared_ptr<Device> device, std::size_t links, std::size_t entries_per_link)
    : device_(std::move(device)), capacity_(links) {
  Verbs& verbs = device_->verbs();
  const auto entries = static_cast<int>(links * entries_per_link);
  queue_ = CompletionQueueHandle{verbs.create_cq(device_->context(), entries, device_->channel()), {&verbs}};
  if (!queue_) throw device_->failure("can't create a completion queue", errno, entries * entry_bytes);
}

Completions::~Completions() {
  const void* object = queue();
  queue_.reset();
  device_->forget(object);
}

std::uint64_t Completions::add(Listener& listener) {
  listeners_.push_back(&listener);
  return std::uint64_t{listeners_.size() - 1} << place_shift;
}

void Completions::remove(std::uint64_t id_base) { listeners_[id_base >> place_shift] = nullptr; }

bool Completions::poll() {
  std::array<ibv_wc, 16> batch;
  for (int count = batch.size(); count == batch.size();) {
    count = ibv_poll_cq(queue(), batch.size(), batch.data());
    if (count <= 0) return count == 0;
    const std::span completions = std::span{batch}.first(static_cast<std::size_t>(count));
    for (const ibv_wc& completion : completions) {
      if (Listener* listener = listeners_[completion.wr_id >> place_shift]) listener->complete(completion);
    }
    const Listener* last = nullptr;
    for (const ibv_wc& completion : completions) {
      Listener* listener = listeners_[completion.wr_id >> place_shift];
      if (listener != nullptr && std::exchange(last, listener) != listener) listener->after_completions();
    }
  }
  return true;
}

std::shared_ptr<Completions> CompletionQueues::with_room(const std::shared_ptr<Device>& device,
                                                         std::size_t entries_per_link) {
  std::shared_ptr<Completions> latest = latest_[device.get()].lock();
  if (latest && !latest->is_full()) return latest;
  // Beyond this, a larger queue saves no polling worth its memory.
  constexpr std::size_t most_links = 128;
  const std::size_t allowed =
      std::clamp<std::size_t>(device->port().max_completions / entries_per_link, 1, most_links);
  const std::size_t links = std::min(allowed, growth * (latest ? latest->capacity() : 1));
  latest = std::make_shared<Completions>(device, links, entries_per_link);
  latest_[device.get()] = latest;
  return latest;
}

}  // namespace tutti::runtime
