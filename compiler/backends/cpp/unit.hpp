// The source file and the header that `tutti compile` writes.
#pragma once

#include <string>
#include <vector>

#include "compiler/backends/cpp/shape.hpp"
#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

/// A schedule, ready to be written out.
struct Compilation {
  /// Its files are named without their folders, so the output is the same wherever they lie.
  dsl::Definition definition;
  Parameters parameters;
  Verdict verdict;
  std::vector<SharedShape> shapes;
};

/// Plans every rank of every case, for every way of calling it. `verdict` must be sound, and of these cases.
Compilation compile_ahead(const dsl::Definition& definition, const std::vector<Case>& cases, Verdict verdict);

/// `prefix`, the kind and the name: never a keyword, whatever the schedule is called.
std::string handle_name(const dsl::Definition& definition, const std::string& prefix);

/// The handles' names must differ.
std::string source_text(const std::vector<Compilation>& compilations, const std::string& prefix);
std::string header_text(const std::vector<Compilation>& compilations, const std::string& prefix);

}  // namespace tutti::compiler
