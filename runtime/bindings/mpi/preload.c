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

/// The standard fixes this library's name. It may well hold the marker of its maker's own interface too.
static const char standard_library[] = "libmpi_abi.";
static const Family standard_family = {"the standard ABI", NULL,
                                       "build the interposer for it, with -DMPI_C_COMPILER=mpicc_abi"};

#if defined(MPI_ABI_VERSION)
static const Family* const own_family = &standard_family;
#elif defined(OPEN_MPI)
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

static int is_shadowed(const char* symbol) {
  void* first = dlsym(RTLD_DEFAULT, symbol);
  Dl_info object;
  const ElfW(Sym)* entry = NULL;
  if (!dladdr1(first, &object, (void**)&entry, RTLD_DL_SYMENT)) return 0;
  // A program that takes a function's address may hold a stub for it, which is no definition.
  const int is_stub = entry != NULL && entry->st_shndx == SHN_UNDEF;
  return !is_stub && object.dli_fbase != object_at(families).dli_fbase;
}

static const Family* family_of(void* library, const char* path) {
  if (strncmp(basename(path), standard_library, strlen(standard_library)) == 0) return &standard_family;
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
  const Family* family = family_of(library, path);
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
  static const TuttiMpiLoader loader = {.next = find_elsewhere, .is_shadowed = is_shadowed};
  pthread_once(&once, open_core);
  void* next = find_elsewhere(symbol);
  if (next == NULL) fprintf(stderr, "tutti: error: no library in this process defines %s\n", symbol);
  void* own = next == NULL || core_entry == NULL ? NULL : core_entry(symbol, &loader);
  return own != NULL ? own : next;
}

// Each argument is passed on as a whole word, so that a call reaches the wrong MPI library intact although
// its handles have another width.
#define WORDS_1(T) T a
#define WORDS_2(T) WORDS_1(T), T b
#define WORDS_3(T) WORDS_2(T), T c
#define WORDS_4(T) WORDS_3(T), T d
#define WORDS_5(T) WORDS_4(T), T e
#define WORDS_6(T) WORDS_5(T), T f
#define WORDS_7(T) WORDS_6(T), T g
#define WORDS_8(T) WORDS_7(T), T h
#define WORDS_9(T) WORDS_8(T), T i
#define WORDS_10(T) WORDS_9(T), T j
#define WORDS_11(T) WORDS_10(T), T k
#define WORDS_12(T) WORDS_11(T), T l

#define ONE_MORE(count) ONE_MORE_THAN(count)
#define ONE_MORE_THAN(count) AFTER_##count
#define AFTER_1 2
#define AFTER_2 3
#define AFTER_3 4
#define AFTER_4 5
#define AFTER_5 6
#define AFTER_6 7
#define AFTER_7 8
#define AFTER_8 9
#define AFTER_9 10
#define AFTER_10 11
#define AFTER_11 12

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FORWARD_WORDS(symbol, count)                                                                  \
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

#define FORWARD(symbol, count) FORWARD_WORDS(symbol, count)
#define IN_C(Name, name, count) FORWARD(Name, count)
#define IN_LARGE_C(Name, name, count) FORWARD(Name##_c, count)
#define IN_FORTRAN(Name, name, count) FORWARD(name##_, ONE_MORE(count)) FORWARD(name##_f08_, ONE_MORE(count))

// A non-blocking collective takes a request besides, and a persistent one takes hints too.
#define PERSISTENT_FORM(PREFIX, prefix, IN, Name, name, count) \
  IN(PREFIX##_##Name##_init, prefix##_##name##_init, ONE_MORE(ONE_MORE(count)))
#define ALL_FORMS(IN, Name, name, count)        \
  IN(MPI_##Name, mpi_##name, count)             \
  IN(MPI_I##name, mpi_i##name, ONE_MORE(count)) \
  TUTTI_MPI_IF_PERSISTENT(PERSISTENT_FORM, IN, Name, name, count)

#define COLLECTIVE_IN_C(...) ALL_FORMS(IN_C, __VA_ARGS__)
#define HOOK_IN_C(Name, name, count, hook) FORWARD(MPI_##Name, count)
#define PROFILING_HOOK(symbol, count, hook) FORWARD(symbol, count)
TUTTI_MPI_INITIALIZERS(FORWARD)
TUTTI_MPI_PROFILING_HOOKS(PROFILING_HOOK)
TUTTI_MPI_COLLECTIVES(COLLECTIVE_IN_C)
COLLECTIVE_IN_C(Barrier, barrier, 1)
TUTTI_MPI_COMMUNICATOR_HOOKS(HOOK_IN_C)
TUTTI_MPI_REQUEST_HOOKS(HOOK_IN_C)
TUTTI_MPI_MEMORY_HOOKS(HOOK_IN_C)

#if TUTTI_MPI_HAS_LARGE_COUNTS
#define COLLECTIVE_IN_LARGE_C(...) ALL_FORMS(IN_LARGE_C, __VA_ARGS__)
TUTTI_MPI_COLLECTIVES(COLLECTIVE_IN_LARGE_C)
#endif

#if TUTTI_MPI_HAS_FORTRAN
#define COLLECTIVE_IN_FORTRAN(...) ALL_FORMS(IN_FORTRAN, __VA_ARGS__)
#define HOOK_IN_FORTRAN(Name, name, count, hook) IN_FORTRAN(MPI_##Name, mpi_##name, count)
COLLECTIVE_IN_FORTRAN(Barrier, barrier, 1)
TUTTI_MPI_COMMUNICATOR_HOOKS(HOOK_IN_FORTRAN)
TUTTI_MPI_REQUEST_HOOKS(HOOK_IN_FORTRAN)
TUTTI_MPI_MEMORY_HOOKS(HOOK_IN_FORTRAN)
#endif

#if TUTTI_MPI_FORTRAN_BYPASSES_C
TUTTI_MPI_COLLECTIVES(COLLECTIVE_IN_FORTRAN)
#endif
