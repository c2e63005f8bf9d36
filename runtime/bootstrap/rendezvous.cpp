#include "runtime/bootstrap/rendezvous.hpp"

#include <fmt/format.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>

#include <algorithm>
#include <system_error>

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_answer_time = 12s;
constexpr auto longest_pause = 250ms;

const std::uint8_t* raw(const std::string& bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

}  // namespace

std::string Rendezvous::place() const {
  return first_port == last_port ? fmt::format("{} port {}", host, first_port)
                                 : fmt::format("{} ports {} to {}", host, first_port, last_port);
}

std::string Rendezvous::sign(std::string_view role, const std::string& transcript) const {
  const std::string text = Packet{}.put(role).put(name).put(transcript).bytes();
  hmac_sha256_ctx context{};
  hmac_sha256_set_key(&context, secret.size(), raw(secret));
  hmac_sha256_update(&context, text.size(), raw(text));
  std::string digest(SHA256_DIGEST_SIZE, '\0');
  hmac_sha256_digest(&context, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
  return digest;
}

bool Rendezvous::is_signed(std::string_view role, const std::string& transcript,
                           const std::string& proof) const {
  const std::string expected = sign(role, transcript);
  return proof.size() == expected.size() && memeql_sec(proof.data(), expected.data(), proof.size()) != 0;
}

std::string make_nonce() { return Packet{}.put(random_word()).put(random_word()).bytes(); }

std::optional<Connection> Knock::advance(std::vector<pollfd>& awaited) {
  if (Clock::now() >= next_dial_) dial();
  if (const std::optional<std::string> proof = read_welcome()) {
    if (job_->is_signed("welcome", transcript_, *proof)) return std::move(connection_);
    throw Error(
        Cause::mismatch,
        fmt::format("ranks 0 and {} have different values of TUTTI_SECRET, or another job listens on {}",
                    job_->rank, address_.text()));
  }
  if (connection_) awaited.push_back(flush_and_watch(*connection_));
  return std::nullopt;
}

std::optional<std::string> Knock::read_welcome() {
  try {
    while (std::optional<Packet> packet = connection_ ? connection_->receive() : std::nullopt) {
      if (!transcript_.empty()) return packet->get_text();
      claim(*packet);
    }
  } catch (const ConnectionLost& loss) {
    hang_up(loss.what(), loss.error() == ECONNREFUSED);
  } catch (const Error& error) {
    hang_up(error.what(), error.cause() != Cause::resource);
  }
  return std::nullopt;
}

void Knock::dial() try {
  if (connection_) answer_time_ = std::min<Clock::duration>(2 * answer_time_, longest_answer_time);
  transcript_.clear();
  connection_.reset();
  connection_.emplace(make_socket(address_));
  next_dial_ = Clock::now() + answer_time_;
  if (connect(connection_->socket(), address_.get(), address_.length) != 0 && errno != EINPROGRESS) {
    const int error = errno;
    hang_up(std::generic_category().message(error), error == ECONNREFUSED);
  }
} catch (const Error& error) {
  hang_up(error.what(), false);
}

void Knock::hang_up(std::string reason, bool was_refused) {
  connection_.reset();
  outcome_ = std::move(reason);
  was_refused_ = was_refused;
  pause_ = std::min<Clock::duration>(2 * pause_, longest_pause);
  next_dial_ = Clock::now() + pause_;
}

void Knock::claim(Packet& challenge) {
  if (challenge.get_text() != job_->name) throw Error(Cause::transport, "another job listens there");
  meeting_ = challenge.get_text();
  if (!job_->meeting.empty() && meeting_ != job_->meeting)
    throw Error(Cause::transport, "the meeting is over");
  const std::string claim = Packet{}
                                .put(job_->rank)
                                .put(job_->size)
                                .put(job_->exchanges)
                                .put(job_->identity)
                                .put(make_nonce())
                                .bytes();
  transcript_ = challenge.get_text() + claim;
  connection_->send(std::move(Packet{}.put(claim).put(job_->sign("claim", transcript_))));
  next_dial_ = Clock::time_point::max();
}

}  // namespace tutti::runtime
