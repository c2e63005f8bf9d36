#include "dsl/module.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "dsl/text.hpp"

namespace tutti::dsl {
namespace {

namespace fs = std::filesystem;

/// Tells files apart, however their paths were spelt.
struct Identity {
  Origin origin;
  std::string path;

  bool operator==(const Identity&) const = default;
};

Identity identify(Origin origin, const std::string& name) {
  if (origin == Origin::library) return {origin, name};
  std::error_code error;
  const fs::path canonical = fs::canonical(name, error);
  return {origin, error ? name : canonical.string()};
}

class FileSet {
 public:
  FileSet(const Library& library, Module& module) : library_(library), module_(module) {}

  std::vector<Node> parse_all(Source first, Origin origin) {
    add(std::move(first), origin);
    // Following a file's `use` lines lengthens the list.
    for (std::size_t user = 0; user < files_.size(); ++user) {
      for (std::size_t i = 0; i < files_[user].children.size(); ++i) {
        const Node& definition = files_[user].children[i];
        if (definition.tag != Tag::use) continue;
        const std::size_t used = follow(definition.first(), identities_[user].origin);
        module_.provenance[user].uses.push_back(used);
      }
    }
    return std::move(files_);
  }

 private:
  std::size_t add(Source text, Origin origin) {
    Source& source = module_.sources.emplace_back(std::move(text));
    bytes_ += source.text.size();
    if (bytes_ > max_text_bytes || files_.size() == max_files) {
      source.text.clear();
      throw Error(Code::limit, {&source, 1, 1},
                  fmt::format("a file and those that it uses may be at most {} files and {} MiB", max_files,
                              max_text_bytes >> 20U));
    }
    normalize(source);
    files_.push_back(parse_file(source));
    module_.provenance.push_back({origin, {}});
    identities_.push_back(identify(origin, source.name));
    return files_.size() - 1;
  }

  [[nodiscard]] std::optional<std::size_t> place_of(Origin origin, const std::string& name) const {
    const auto found = std::find(identities_.begin(), identities_.end(), identify(origin, name));
    if (found == identities_.end()) return std::nullopt;
    return found - identities_.begin();
  }

  std::optional<std::size_t> from_disk(const std::string& path, const Location& where) {
    std::error_code unreachable;
    if (!fs::is_regular_file(path, unreachable)) return std::nullopt;
    if (const auto place = place_of(Origin::disk, path)) return place;
    try {
      return add({path, read_text(path)}, Origin::disk);
    } catch (const std::system_error& error) {
      throw Error(Code::name, where, error.what());
    }
  }

  std::optional<std::size_t> from_library(const fs::path& path) {
    const std::string name = path.lexically_normal().string();
    const std::optional<std::string_view> text = library_ ? library_(name) : std::nullopt;
    if (!text) return std::nullopt;
    if (const auto place = place_of(Origin::library, name)) return place;
    return add({name, std::string(*text)}, Origin::library);
  }

  /// Finds the file that a `use` names: beside the using file, then in the library.
  std::size_t follow(const Node& string, Origin origin) {
    const fs::path path = unquoted(string);
    const fs::path beside = fs::path(string.where.source->name).parent_path() / path;
    auto place = origin == Origin::disk ? from_disk(beside.string(), string.where) : from_library(beside);
    if (!place) place = from_library(path);
    if (place) return *place;
    throw Error(Code::name, string.where,
                fmt::format("there is no file {} {}in the built-in library{}", string.text,
                            origin == Origin::disk ? "beside this one or " : "",
                            path.has_extension() ? "" : "; the name needs its `.tutti`"));
  }

  const Library& library_;
  Module& module_;
  std::vector<Node> files_;
  std::vector<Identity> identities_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::string read_text(const std::string& path) {
  const auto failure = [&] {
    const int cause = errno;
    return std::system_error(cause, std::generic_category(), "can't read " + path);
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw failure();
  std::string text;
  std::array<char, 4096> chunk{};
  while (text.size() <= max_text_bytes && std::feof(file.get()) == 0) {
    text.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw failure();
  }
  return text;
}

std::vector<Node> parse_with_uses(Source first, Origin origin, const Library& library, Module& module) {
  return FileSet(library, module).parse_all(std::move(first), origin);
}

}  // namespace tutti::dsl
