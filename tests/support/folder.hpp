// A temporary folder with an awkward name, which is removed with all that it holds.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

namespace tutti::testing {

class Folder {
 public:
  Folder() : path_((std::filesystem::temp_directory_path() / "tutti \u00E9 '$x XXXXXX").string()) {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string at(const std::string& name) const { return path_ + "/" + name; }

  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& text) const {
    std::ofstream(at(name)) << text;
    return at(name);
  }

 private:
  std::string path_;
};

}  // namespace tutti::testing
