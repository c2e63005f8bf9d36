// A hook acts before or after the next library's own function. One hook serves C and Fortran, since it sees
// a call as the words that hold its arguments, and passes them on as they are.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "runtime/bindings/mpi/language.hpp"

namespace tutti::mpi {

/// Set before any function of the core is called.
inline constinit std::atomic<const TuttiMpiLoader*> loader{nullptr};

class HookedCall {
 public:
  /// MPI_Dist_graph_create_adjacent has ten arguments, and in Fortran one more for the error code.
  using Words = std::array<void*, 11>;

  /// `count` is that of the arguments in C.
  HookedCall(std::string_view symbol, void* next, Language language, int count, const Words& words)
      : symbol_(symbol), next_(next), language_(language), count_(count), words_(words) {}

  [[nodiscard]] std::string_view symbol() const { return symbol_; }
  [[nodiscard]] Language language() const { return language_; }
  [[nodiscard]] int count() const { return count_; }

  /// An argument that C passes as a pointer too.
  [[nodiscard]] void* pointer(int index) const { return words_[index]; }

  /// An integer that C passes by value.
  template <class Integer>
  [[nodiscard]] Integer integer(int index) const {
    if (language_ == Language::fortran) return *static_cast<const Integer*>(words_[index]);
    return static_cast<Integer>(reinterpret_cast<std::intptr_t>(words_[index]));
  }

  /// A handle that C passes by value.
  template <class Kind>
  [[nodiscard]] typename Kind::Handle handle(int index) const {
    if (language_ == Language::fortran) return Kind::from_fortran(integer<int>(index));
    return (typename Kind::Handle) reinterpret_cast<std::intptr_t>(words_[index]);
  }

  /// Handles that C passes by pointer.
  template <class Kind>
  [[nodiscard]] Handles<Kind> handles(int index) const {
    return {words_[index], language_};
  }

  /// Makes the call in the next library, and returns its error code. A function ignores the words beyond its
  /// own.
  [[nodiscard]] int forward() const {
    int fortran_code = MPI_SUCCESS;
    Words words = words_;
    if (language_ == Language::fortran) words[count_] = &fortran_code;
    const int code = std::apply(
        [&](auto... word) { return reinterpret_cast<int (*)(decltype(word)...)>(next_)(word...); }, words);
    return language_ == Language::fortran ? fortran_code : code;
  }

 private:
  std::string_view symbol_;
  void* next_;
  Language language_;
  int count_;
  Words words_;
};

/// Each returns the call's error code. symbols.h says which functions they serve.
namespace hooks {

int initialize(const HookedCall& call);

int make_copy(const HookedCall& call);
int make_part(const HookedCall& call);
int make_among_members(const HookedCall& call);
int merge(const HookedCall& call);
int end_communicator(const HookedCall& call);

int wait_for_one(const HookedCall& call);
int wait_for_all(const HookedCall& call);
int wait_for_any(const HookedCall& call);
int wait_for_some(const HookedCall& call);
int test_one(const HookedCall& call);
int test_array(const HookedCall& call);
int get_status(const HookedCall& call);
int start_one(const HookedCall& call);
int start_all(const HookedCall& call);
int free_request(const HookedCall& call);
int free_datatype(const HookedCall& call);
int free_operator(const HookedCall& call);

int allocate_memory(const HookedCall& call);
int free_memory(const HookedCall& call);

}  // namespace hooks
}  // namespace tutti::mpi
