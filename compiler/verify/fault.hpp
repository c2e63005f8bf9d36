// How the parts of the verifier report a fault, and the words that they use for it.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "compiler/expand/budget.hpp"
#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

/// Its message is a clause such as "rank 2 never hears from rank 0". Whoever catches it adds the case.
class Fault : public std::exception {
 public:
  Fault(dsl::Code code, const dsl::Location& where, std::string message, std::vector<int> ranks);
  explicit Fault(Failure failure) : failure_(std::make_shared<Failure>(std::move(failure))) {}

  Fault& note(const dsl::Location& where, std::string message);

  [[nodiscard]] Failure& failure() const { return *failure_; }
  [[nodiscard]] const char* what() const noexcept override {
    return failure_->diagnostic.remark.message.c_str();
  }

 private:
  std::shared_ptr<Failure> failure_ = std::make_shared<Failure>();
};

using evaluation::counted;

/// "a", "a and b", "a, b and c". Long lists end in "and 7 more".
std::string listed(const std::vector<std::string>& items);

/// "1..4,8,16" for ascending numbers; both ends count.
std::string as_ranges(const std::vector<int>& numbers);

}  // namespace tutti::compiler
