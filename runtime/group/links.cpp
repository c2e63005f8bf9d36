#include "runtime/group/links.hpp"

#include <fmt/format.h>

#include <boost/container/small_vector.hpp>

#include "runtime/base/limits.hpp"
#include "runtime/transport/shm/shm_link.hpp"
#include "runtime/transport/short_bytes.hpp"
#include "runtime/transport/tcp/tcp_link.hpp"
#include "runtime/transport/verbs/verbs_link.hpp"

namespace tutti::runtime {

/// The set-up of one link. Both ends go down the same list of transports; an end that gives up on one says
/// why.
class Links::Attempt final : private Handshake {
 public:
  Attempt(Links& links, int peer) : links_(links), peer_(peer), contact_(links.members_.contact(peer)) {
    const bool same_host = contact_.host == links.endpoint_.contact().host;
    for (const Transport transport : links.endpoint_.settings().transports) {
      if (transport != Transport::shm || same_host) candidates_.push_back(transport);
    }
    if (peer == links.members_.rank) candidates_ = {Transport::shm};
    if (candidates_.empty()) reasons_ = "; shm: it is on another host";
  }

  /// The link, once it is ready.
  std::unique_ptr<Link> advance() {
    if (next_try_ && Clock::now() < *next_try_) return nullptr;
    while (turn_ < candidates_.size()) {
      try {
        if (!link_) link_ = links_.make_link(candidates_[turn_], peer_);
        return link_->connect(*this) ? announce_ready() : nullptr;
      } catch (const Declined& declined) {
        give_up(declined);
      } catch (const Shortage& shortage) {
        // The watchdog ends the call if it lasts.
        links_.endpoint_.control().note_shortage(shortage);
        next_try_ = Clock::now() + pause_in_shortage;
        return nullptr;
      }
    }
    throw Error(
        Cause::unavailable,
        fmt::format("no transport reaches {} with TUTTI_TRANSPORT={}{}", links_.members_.name_of(peer_),
                    links_.endpoint_.settings().text_of("TUTTI_TRANSPORT"), reasons_));
  }

 private:
  enum class Word : std::uint8_t { note, absent, broken };
  static constexpr std::chrono::milliseconds pause_in_shortage{10};

  void tell(Word word, Packet body) {
    Packet note;
    note.put(turn_).put(word).append(std::move(body));
    links_.endpoint_.control().send_note(contact_, links_.members_.group, std::move(note));
  }

  void send(Packet note) override { tell(Word::note, std::move(note)); }

  std::optional<Packet> receive() override {
    while (std::optional<Packet> note =
               links_.endpoint_.control().take_note(links_.members_.group, contact_.id)) {
      ++links_.activity_;
      if (note->get<std::uint8_t>() != turn_) continue;
      const auto word = note->get<Word>();
      if (word == Word::note) return note;
      peer_declined_ = true;
      throw Declined(fmt::format("on rank {}, {}", peer_, note->get_text()),
                     word == Word::absent ? Declined::Kind::absent : Declined::Kind::broken);
    }
    return std::nullopt;
  }

  [[nodiscard]] bool leads() const override { return links_.members_.rank < peer_; }

  void give_up(const Declined& declined) {
    const bool broken = declined.kind() == Declined::Kind::broken;
    if (!std::exchange(peer_declined_, false))
      tell(broken ? Word::broken : Word::absent, std::move(Packet{}.put(declined.what())));
    link_.reset();
    reasons_ += fmt::format("; {}: {}", name_of(candidates_[turn_]), declined.what());
    deserves_warning_ |= broken;
    ++turn_;
  }

  std::unique_ptr<Link> announce_ready() {
    const auto text = [&] {
      return fmt::format("rank {} reaches rank {} over {}{}", links_.members_.rank, peer_,
                         name_of(link_->transport()), reasons_);
    };
    if (deserves_warning_) links_.endpoint_.warn_once("fallback", text());
    if (links_.endpoint_.settings().log_level >= LogLevel::info)
      links_.endpoint_.settings().log(LogLevel::info, text());
    return std::move(link_);
  }

  Links& links_;
  int peer_;
  const Contact& contact_;
  boost::container::small_vector<Transport, 4> candidates_;
  std::uint8_t turn_ = 0;
  std::unique_ptr<Link> link_;
  std::string reasons_;
  std::optional<Clock::time_point> next_try_;
  bool peer_declined_ = false;
  bool deserves_warning_ = false;
};

Links::Links(Endpoint& endpoint, const Members& members) : endpoint_(endpoint), members_(members) {}

Links::~Links() = default;

std::unique_ptr<Link> Links::make_link(Transport transport, int peer) {
  const LinkContext context{.settings = endpoint_.settings(),
                            .control = endpoint_.control(),
                            .self = endpoint_.contact(),
                            .contact = members_.contact(peer),
                            .peer = peer,
                            .group = members_.group,
                            .first_sequence = endpoint_.options().first_sequence};
  switch (transport) {
    case Transport::shm:
      return make_shm_link(context, members_.size(), members_.crowded_here, endpoint_.neighbors(),
                           shared_copies_);
    case Transport::verbs:
      return make_verbs_link(context, endpoint_.devices(*members_.contacts), completion_queues_);
    case Transport::tcp: return make_tcp_link(context);
  }
  __builtin_unreachable();
}

bool Links::connect(const std::vector<int>& peers) {
  const auto is_ready = [&](int peer, Attempt& attempt) {
    std::unique_ptr<Link> link = attempt.advance();
    if (link) ++activity_;
    return link && ready_.emplace(peer, std::move(link)).second;
  };
  if (!attempts_.empty()) {
    std::erase_if(attempts_, [&](const auto& entry) { return is_ready(entry.first, *entry.second); });
    return attempts_.empty();
  }
  for (const int peer : peers) {
    if (ready_.contains(peer)) continue;
    // Between neighbors that have met, the first try succeeds.
    Attempt attempt(*this, peer);
    if (!is_ready(peer, attempt)) attempts_[peer] = std::make_unique<Attempt>(std::move(attempt));
  }
  return attempts_.empty();
}

void Links::attach(Program& program) {
  const Plan& plan = program.plan();
  bindings_.assign(plan.peers.size(), {});
  for (std::size_t i = 0; i < plan.operations.size(); ++i) {
    const std::uint32_t index = plan.operations[i].link;
    if (index == Plan::none || program.operations()[i].skipped) continue;
    LinkBinding& binding = bindings_[index];
    if (binding.port == nullptr) {
      Link& link = *ready_.at(plan.peers[index]);
      binding = {&link, link.transport(), short_bytes(link.transport(), endpoint_.settings())};
    }
  }
  program.attach(bindings_);
}

std::vector<int> Links::connecting() const {
  std::vector<int> peers;
  peers.reserve(attempts_.size());
  for (const auto& [peer, attempt] : attempts_) peers.push_back(peer);
  return peers;
}

std::vector<std::pair<std::uint64_t, std::unique_ptr<Lingering>>> Links::close() {
  std::vector<std::pair<std::uint64_t, std::unique_ptr<Lingering>>> lingering;
  for (auto& [peer, link] : ready_) {
    if (link->lingers()) lingering.emplace_back(members_.contact(peer).id, std::move(link));
  }
  attempts_.clear();
  ready_.clear();
  completion_queues_.reset();
  shared_copies_.reset();
  return lingering;
}

}  // namespace tutti::runtime
