// `tutti run`: starts the ranks of a job on this host.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <system_error>

#include "runtime/base/system.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/launch/local_job.hpp"

namespace tutti::cli {
namespace {

// As a shell's.
constexpr int not_executable_status = 126;
constexpr int not_found_status = 127;

class Run final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"run", "Run a program as the ranks of a job on this host",
            "tutti run -n 4 -- ./solver --steps 10"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.text("-n,--ranks", ranks_, "The number of ranks");
    arguments.list("COMMAND", command_,
                   "The program and its arguments, after `--`; rank 0 gets standard input");
  }

  int run() override {
    if (ranks_.empty()) throw UsageError("say how many ranks to run, as in `tutti run -n 4 -- COMMAND`");
    if (command_.empty()) throw UsageError("say what to run, as in `tutti run -n 4 -- COMMAND`");
    const auto ranks = static_cast<int>(parse_integer("-n", ranks_, 1, launch::max_local_ranks));
    return launch::run_local_job(ranks, [this](int rank) { return execute(rank); });
  }

 private:
  int execute(int rank) {
    if (rank != 0) {
      const auto nothing = runtime::Descriptor::checked(open("/dev/null", O_RDONLY), "can't open /dev/null");
      dup2(nothing.get(), STDIN_FILENO);
    }
    std::vector<char*> words;
    words.reserve(command_.size() + 1);
    for (std::string& word : command_) words.push_back(word.data());
    words.push_back(nullptr);
    execvp(words[0], words.data());
    const int error = errno;
    if (rank == 0)
      fmt::print(stderr, "tutti: error: can't run `{}`: {}\n", words[0],
                 std::generic_category().message(error));
    return error == ENOENT ? not_found_status : not_executable_status;
  }

  std::string ranks_;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace tutti::cli
