// A completion queue that serves several links of one group, so that one poll advances them all.
#pragma once

#include <vector>

#include "runtime/transport/verbs/device.hpp"

namespace tutti::runtime {

/// For the thread that advances the group.
class Completions {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void complete(const ibv_wc& completion) = 0;
    /// Follows each batch in which it had a completion.
    virtual void after_completions() = 0;
  };

  /// A link's requests and receives may all complete at once, as they do on an error, so there is room for
  /// that.
  Completions(std::shared_ptr<Device> device, std::size_t links, std::size_t entries_per_link);
  ~Completions();
  Completions(const Completions&) = delete;
  Completions& operator=(const Completions&) = delete;

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] ibv_cq* queue() const { return queue_.get(); }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  /// A place is never used twice, since a closed link's flushed entries may still be on their way.
  [[nodiscard]] bool is_full() const { return listeners_.size() == capacity_; }

  /// Returns the bits that the ids of the listener's requests and receives must have. Their low 33 are its
  /// own.
  std::uint64_t add(Listener& listener);
  void remove(std::uint64_t id_base);

  /// Hands out all that has completed. False if the queue can't be polled.
  bool poll();

 private:
  static constexpr unsigned place_shift = 33;

  std::shared_ptr<Device> device_;
  CompletionQueueHandle queue_;
  std::size_t capacity_;
  std::vector<Listener*> listeners_;
};

/// A group's completion queues. Not every device can resize one, so a full queue is followed by a larger one.
class CompletionQueues {
 public:
  /// One on this device with room for another link.
  std::shared_ptr<Completions> with_room(const std::shared_ptr<Device>& device, std::size_t entries_per_link);

 private:
  std::map<const Device*, std::weak_ptr<Completions>> latest_;
};

}  // namespace tutti::runtime
