// What each chunk of one GPU holds as the steps go by, and which block of the schedule stands for it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/import/translate.hpp"

namespace tutti::msccl {

/// A chunk of the output is its block of `output` where the language allows. A chunk that holds another piece
/// than that block could, and any chunk that is written in the input or in scratch, gets a block of scratch.
class Memory {
 public:
  Memory(const Algorithm& algorithm, int gpu, bool in_place);

  /// The blocks that hold these chunks now. Fails if one holds nothing.
  [[nodiscard]] std::vector<Block> read(const Step& step, Chunk first) const;
  /// Blocks for the step's target, which is to hold the same pieces as `like`.
  std::vector<Block> write(const Step& step, const std::vector<Block>& like);
  /// Blocks that no chunk stands for.
  std::vector<Block> fresh_like(const std::vector<Block>& like);

  /// The copies that bring the results to `output`. Fails if a result is not there, or is the wrong piece.
  [[nodiscard]] std::vector<Transfer> final_copies(int round) const;

  [[nodiscard]] int piece_of(Block block) const { return block.index % algorithm_.pieces; }
  [[nodiscard]] int scratch_blocks() const { return scratch_blocks_; }

 private:
  struct Contents {
    Block block;
    Place writer;  ///< The <gpu>, for what was there from the start.
  };

  [[nodiscard]] Chunk memory_of(Chunk chunk) const { return algorithm_.memory_of(chunk, gpu_, in_place_); }
  /// A bcast's root has its data in `output`, and may not write there.
  [[nodiscard]] bool is_bcast_root() const {
    return algorithm_.kind == dsl::Kind::bcast && gpu_ == algorithm_.root;
  }
  [[nodiscard]] std::string mode_text() const;
  Block home_of(Chunk memory, int piece);
  Block fresh(int piece);

  const Algorithm& algorithm_;
  int gpu_;
  bool in_place_;
  std::map<Chunk, Contents> contents_;
  std::map<std::pair<Chunk, int>, Block> scratch_homes_;  ///< By chunk and piece.
  std::vector<int> scratch_rows_;                         ///< How many blocks of each piece are taken.
  int scratch_blocks_ = 0;
};

}  // namespace tutti::msccl
