// `tutti import`: turns an algorithm in MSCCL's XML into a schedule.
#include "compiler/import/import.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "compiler/verify/fault.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/output_file.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

/// It stops just beyond the limit, so that an endless file is refused too.
std::string read_xml(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 1 << 16> piece{};
  while (file && text.size() <= msccl::max_file_bytes) {
    file.read(piece.data(), piece.size());
    text.append(piece.data(), file.gcount());
  }
  if (!file && !file.eof())
    throw UsageError(fmt::format("can't read {}: {}", path, std::generic_category().message(errno)));
  return text;
}

/// An earlier import may be replaced, but not a schedule that somebody wrote.
void refuse_to_destroy(const std::string& path, const std::string& xml_path) {
  std::error_code ignored;
  if (fs::equivalent(path, xml_path, ignored))
    throw UsageError(fmt::format("--output: {} is the XML file itself", path));
  if (!fs::exists(path, ignored) || fs::is_empty(path, ignored)) return;
  std::ifstream file(path);
  std::string second_line;
  std::getline(std::getline(file, second_line), second_line);
  if (!second_line.starts_with(msccl::written_mark))
    throw UsageError(fmt::format("--output: {} exists, and was not written by `tutti import`", path));
}

class ImportCommand final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"import", "Turn an algorithm in MSCCL's XML into a schedule, and prove it",
            "tutti import ring.xml -o ring.tutti"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.text("FILE", path_, "The XML, as MSCCLang, SCCL, TACCL or TE-CCL write it");
    arguments.text("-o,--output", output_, "The schedule's file, or - for standard output");
    arguments.text("--kind", kind_, "The collective, where the XML says `custom` or nothing");
    arguments.text("--root", root_, "The GPU that is the root, in kinds that have one");
  }

  int run() override {
    msccl::Options options{.root = static_cast<int>(parse_integer("--root", root_, 0, max_group_size))};
    if (!kind_.empty()) {
      parse_choice(
          "--kind", kind_,
          {"bcast", "reduce", "allreduce", "gather", "allgather", "scatter", "reduce_scatter", "alltoall"});
      options.kind = dsl::kind_named(kind_);
    }
    const bool to_file = output_ != "-";
    if (to_file) {
      check_output("--output", output_);
      refuse_to_destroy(output_, path_);
    }
    const msccl::Imported imported = msccl::import_xml({path_, read_xml(path_)}, options);
    for (const dsl::Remark& warning : imported.warnings)
      fmt::print(stderr, "{}:{}:{}: warning: {}\n", warning.file, warning.line, warning.column,
                 warning.message);
    if (to_file) {
      const Draft draft(output_);
      draft.write(imported.text);
      draft.commit();
    } else {
      fmt::print("{}", imported.text);
    }
    fmt::print(to_file ? stdout : stderr, "{}: proved for {}; in MSCCL, a connection must have room for {}\n",
               imported.name, compiler::counted(imported.ranks, "rank"),
               compiler::counted(imported.slots_needed, "message"));
    return 0;
  }

 private:
  std::string path_;
  std::string output_ = "-";
  std::string kind_;
  std::string root_ = "0";
};

}  // namespace

std::unique_ptr<Command> make_import() { return std::make_unique<ImportCommand>(); }

}  // namespace tutti::cli
