// The general path from an MPI collective to a Tutti call, with the work that comes before and after it.
#pragma once

#include <tutti/tutti.hpp>
#include <vector>

#include "runtime/bindings/mpi/combiner.hpp"
#include "runtime/bindings/mpi/reason.hpp"
#include "runtime/bindings/mpi/staging.hpp"

namespace tutti::mpi {

/// It is opened for a call, which may then be made any number of times. It must not move meanwhile.
class Translation {
 public:
  /// Tutti's progress thread may advance a call in the background, and that thread must not call MPI.
  enum class Manner : std::uint8_t { blocking, background };

  /// Says why not, if the MPI library is to take the call. Throws `MpiError` for bad arguments.
  Reason open(const MpiCall& given, int rank, int size, Manner manner);
  /// Gives up the packed copies.
  void close();

  /// Whether all ranks know that the call moves nothing. It is then neither run nor started.
  [[nodiscard]] bool is_empty() const { return is_empty_; }

  void run(Communicator& communicator);
  /// Once the request is done, `deliver` puts the result in place.
  [[nodiscard]] Request start(Communicator& communicator);
  void deliver();

  /// The datatypes that later steps use.
  [[nodiscard]] std::span<Datatype> input_types() {
    return has_input_ ? input_.types() : std::span<Datatype>{};
  }
  [[nodiscard]] std::span<Datatype> output_types() {
    return has_output_ ? output_.types() : std::span<Datatype>{};
  }

 private:
  /// What the output holds before the call.
  enum class Preset : std::uint8_t { nothing, own_row, all_rows };

  void open_movement(const MpiCall& given);
  void fit_own_row(const MpiCall& given, int own_input_row, int own_output_row);
  void withhold_own_row();
  [[nodiscard]] void* packed_own_row() const;
  Reason open_reduction(const MpiCall& given, Manner manner);
  void open_operands(const MpiCall& given, const Datatype& type, std::size_t units_per_element);
  Reason collect_operands();
  void fold_operands();
  void fill();

  int rank_ = 0;
  int size_ = 1;
  Call call_;
  Staging input_;
  Staging output_;
  Rows input_rows_;
  Rows output_rows_;
  bool has_input_ = false;
  bool has_output_ = false;
  bool delivers_ = false;
  bool is_empty_ = false;
  bool accepts_short_rows_ = false;
  Preset preset_ = Preset::nothing;
  std::size_t own_row_bytes_ = 0;  ///< Of a row that is withheld from Tutti.
  std::vector<ShortRow> short_rows_;
  Combiner combiner_;
  /// For a reduction that is computed on delivery: a row from each rank, and how many of them it combines.
  std::vector<std::byte> operands_;
  std::vector<std::size_t> operand_counts_;
  int operands_to_fold_ = 0;
};

}  // namespace tutti::mpi
