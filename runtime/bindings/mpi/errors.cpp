#include "runtime/bindings/mpi/errors.hpp"

#include <cstdio>
#include <map>
#include <mutex>
#include <string>

namespace tutti::mpi {
namespace {

/// Error codes can't be given back, so later messages share the code of the class.
constexpr std::size_t most_codes = 64;

/// A code whose MPI_Error_string is the start of `message`. Its class is Tutti's own, because MPICH keeps no
/// strings for new codes of a predefined class.
int code_for(const std::string& message) {
  static std::mutex mutex;
  static std::map<std::string, int> codes;
  static int error_class = MPI_ERR_OTHER;
  const std::lock_guard lock(mutex);
  if (error_class == MPI_ERR_OTHER) {
    if (PMPI_Add_error_class(&error_class) != MPI_SUCCESS) return error_class = MPI_ERR_OTHER;
    PMPI_Add_error_string(error_class, "tutti: a collective failed");
  }
  if (const auto known = codes.find(message); known != codes.end()) return known->second;
  int code = 0;
  if (codes.size() == most_codes || PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS)
    return error_class;
  PMPI_Add_error_string(code, ("tutti: " + message).substr(0, MPI_MAX_ERROR_STRING - 1).c_str());
  return codes[message] = code;
}

bool errors_return(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS) return false;
  const bool returns = handler == MPI_ERRORS_RETURN;
  PMPI_Errhandler_free(&handler);
  return returns;
}

}  // namespace

int raise_current_exception(const char* function, MPI_Comm comm) {
  int code = 0;
  const char* message = nullptr;
  try {
    throw;
  } catch (const LibraryError& error) {
    return error.error_class();
  } catch (const MpiError& error) {
    code = error.error_class();
    message = error.what();
  } catch (const std::bad_alloc&) {
    code = MPI_ERR_NO_MEM;
    message = "out of memory";
  } catch (const std::exception& error) {
    message = error.what();
    code = code_for(message);
  }
  // The fatal handler cuts a message short, and the launcher may end the job before it is shown.
  if (!errors_return(comm)) std::fprintf(stderr, "tutti: error: %s: %s\n", function, message);
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

}  // namespace tutti::mpi
