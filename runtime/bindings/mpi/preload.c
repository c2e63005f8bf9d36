// The library that is preloaded. It reaches shells and launchers too, so it needs only libc and has no
// constructor. The first call of an MPI symbol finds the MPI library that the process has loaded by then, and
// opens the core against it. From then on the symbol is one indirect jump.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/bindings/mpi/symbols.h"

/// A binary interface, known by a symbol that its mpi.h makes programs refer to.
typedef struct {
  const char* name;
  const char* marker;
  const char* advice;
} Family;

static const Family families[] = {
    {"Open MPI", "ompi_mpi_comm_world", "preload libtutti_openmpi.so"},
    {"MPICH", "MPIR_Dup_fn", "preload libtutti_mpich.so"},
    {"another MPI", NULL, "build the interposer for it, with -DMPI_C_COMPILER"},
};

#if defined(OPEN_MPI)
static const Family* const own_family = &families[0];
#elif defined(MPICH_VERSION)
static const Family* const own_family = &families[1];
#else
static const Family* const own_family = &families[2];
#endif

static TuttiMpiEntry* core_entry;

/// The object that holds `address`.
static Dl_info object_at(const void* address) {
  Dl_info object = {0};
  dladdr(address, &object);
  return object;
}

typedef struct {
  int to_skip;
  char path[PATH_MAX];
} Cursor;

static int copy_path(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  Cursor* cursor = data;
  if (cursor->to_skip-- > 0) return 0;
  snprintf(cursor->path, sizeof cursor->path, "%s", object->dlpi_name);
  return 1;
}

/// Another object's definition of `symbol`. Python opens the MPI library where RTLD_NEXT does not look.
static void* find_elsewhere(const char* symbol) {
  void* found = dlsym(RTLD_NEXT, symbol);
  for (int index = 0; found == NULL; ++index) {
    Cursor cursor = {.to_skip = index};
    if (!dl_iterate_phdr(copy_path, &cursor)) break;
    void* object = dlopen(cursor.path, RTLD_LAZY | RTLD_NOLOAD);
    if (object == NULL) continue;
    found = dlsym(object, symbol);
    dlclose(object);
    if (found != NULL && object_at(found).dli_fbase == object_at(families).dli_fbase) found = NULL;
  }
  return found;
}

static const Family* family_of(void* library) {
  const Family* family = families;
  while (family->marker != NULL && dlsym(library, family->marker) == NULL) ++family;
  return family;
}

/// This library's path may be relative to a folder that the process has since left; its origin is not.
static void* open_beside_this(const char* name) {
  char folder[PATH_MAX];
  char path[2 * PATH_MAX];
  Dl_info self;
  void* handle = NULL;
  if (!dladdr1(families, &self, &handle, RTLD_DL_LINKMAP) || dlinfo(handle, RTLD_DI_ORIGIN, folder) != 0)
    return dlopen(name, RTLD_NOW);
  snprintf(path, sizeof path, "%s/%s", folder, basename(self.dli_fname));
  if (realpath(path, folder) == NULL) return dlopen(name, RTLD_NOW);
  *strrchr(folder, '/') = '\0';
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return dlopen(path, RTLD_NOW);
}

#define WARN(format, ...) \
  fprintf(stderr, "tutti: warning: " format ". This process runs without Tutti.\n", __VA_ARGS__)

static void open_core(void) {
  const char* self = object_at(families).dli_fname;
  const void* profiling = find_elsewhere("PMPI_Barrier");
  const char* path = profiling == NULL ? NULL : object_at(profiling).dli_fname;
  // The core links no MPI library: it takes its symbols from this one, which must be global for that.
  void* library = path == NULL ? NULL : dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  if (library == NULL) {
    WARN("%s finds no shared MPI library with a profiling interface", self);
    return;
  }
  const Family* family = family_of(library);
  if (family != own_family) {
    WARN("%s was built for %s, but this program uses %s (%s): %s", self, own_family->name, family->name, path,
         family->advice);
    return;
  }
  void* core = open_beside_this(TUTTI_MPI_CORE);
  if (core != NULL) core_entry = (TuttiMpiEntry*)dlsym(core, "tutti_mpi_entry");
  if (core_entry == NULL) WARN("%s can't load its core: %s", self, dlerror());
}

/// Null if nothing else defines the symbol.
static void* resolve(const char* symbol) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_core);
  void* target = core_entry == NULL ? NULL : core_entry(symbol);
  if (target == NULL) target = find_elsewhere(symbol);
  if (target == NULL) fprintf(stderr, "tutti: error: no library in this process defines %s\n", symbol);
  return target;
}

// Each argument is passed on as a whole word, so that a call reaches the wrong MPI library intact although
// its handles have another width.
#define WORDS_0(T)
#define WORDS_1(T) T a
#define WORDS_2(T) WORDS_1(T), T b
#define WORDS_5(T) WORDS_2(T), T c, T d, T e
#define WORDS_6(T) WORDS_5(T), T f
#define WORDS_7(T) WORDS_6(T), T g
#define WORDS_8(T) WORDS_7(T), T h
#define WORDS_9(T) WORDS_8(T), T i
#define WORDS_10(T) WORDS_9(T), T j

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FORWARD(symbol, count)                                                                        \
  typedef int Type_##symbol(WORDS_##count(void*));                                                    \
  static Type_##symbol first_##symbol;                                                                \
  static _Atomic(Type_##symbol*) target_##symbol = first_##symbol;                                    \
  static int first_##symbol(WORDS_##count(void*)) {                                                   \
    Type_##symbol* target = (Type_##symbol*)resolve(#symbol);                                         \
    if (target == NULL) return MPI_ERR_OTHER;                                                         \
    atomic_store_explicit(&target_##symbol, target, memory_order_release);                            \
    return target(WORDS_##count());                                                                   \
  }                                                                                                   \
  __attribute__((visibility("default"))) int forward_##symbol(WORDS_##count(void*)) __asm__(#symbol); \
  int forward_##symbol(WORDS_##count(void*)) {                                                        \
    return atomic_load_explicit(&target_##symbol, memory_order_acquire)(WORDS_##count());             \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define FORWARD_C(Name, name, count, more) FORWARD(MPI_##Name, count) FORWARD(MPI_I##name, more)
TUTTI_MPI_COLLECTIVES(FORWARD_C)
FORWARD_C(Barrier, barrier, 1, 2)
FORWARD_C(Alltoallw, alltoallw, 9, 10)
FORWARD(MPI_Comm_free, 1)
FORWARD(MPI_Finalize, 0)
FORWARD(mpi_barrier_f08_, 2)
FORWARD(mpi_comm_free_f08_, 2)
FORWARD(mpi_finalize_f08_, 1)

#if TUTTI_MPI_HAS_LARGE_COUNTS
#define FORWARD_LARGE(Name, name, count, more) FORWARD(MPI_##Name##_c, count)
TUTTI_MPI_COLLECTIVES(FORWARD_LARGE)
#endif

#if TUTTI_MPI_FORTRAN_BYPASSES_C
#define FORWARD_FORTRAN(Name, name, count, more) FORWARD(mpi_##name##_, more) FORWARD(mpi_##name##_f08_, more)
TUTTI_MPI_COLLECTIVES(FORWARD_FORTRAN)
FORWARD(mpi_barrier_, 2)
FORWARD(mpi_comm_free_, 2)
FORWARD(mpi_finalize_, 1)
#endif
