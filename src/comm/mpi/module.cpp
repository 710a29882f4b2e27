#include "module.h"

#include <mpi.h>

#include <initializer_list>

#define TRIREME_TEXT(x) #x
#define TRIREME_NUMBER(x) TRIREME_TEXT(x)

namespace {

#if defined(OPEN_MPI)
constexpr const char* kLibrary = "Open MPI " TRIREME_NUMBER(OMPI_MAJOR_VERSION) "." TRIREME_NUMBER(OMPI_MINOR_VERSION);
// Shared memory is all that local ranks need, and naming it spares them the search for a network.
constexpr const char* kLocalArguments[] = {"--host",    "localhost", "--oversubscribe",
                                           "--bind-to", "none",      "--allow-run-as-root",
                                           "--mca",     "pml",       "ob1",
                                           "--mca",     "btl",       "self,vader",
#if OMPI_MAJOR_VERSION < 5
                                           "--mca",     "plm",       "isolated",
                                           "--mca",     "ras",       "^slurm",
#endif
                                           nullptr};
#elif defined(MPICH_VERSION)
constexpr const char* kLibrary = "MPICH " MPICH_VERSION;
constexpr const char* kLocalArguments[] = {"-launcher", "fork", "-hosts", "localhost", "-bind-to", "none", nullptr};
#else
constexpr const char* kLibrary = "MPI " TRIREME_NUMBER(MPI_VERSION);
constexpr const char* kLocalArguments[] = {nullptr};
#endif

// An MPI_Request is a pointer in some libraries and an int in others.
static_assert(sizeof(MPI_Request) <= sizeof(uint64_t));  // NOLINT(bugprone-sizeof-expression)

MPI_Request* as_request(uint64_t* handle) { return reinterpret_cast<MPI_Request*>(handle); }

const char* reason_for(int code) {
  static char reason[MPI_MAX_ERROR_STRING];
  int length = 0;
  if (code == MPI_SUCCESS) return nullptr;
  MPI_Error_string(code, reason, &length);
  return reason;
}

bool speaks_slurm_pmi() {
#if defined(OPEN_MPI)
  // Only with a component that most builds lack. MPI's tool interface is the one way to ask before MPI_Init.
  int unused = 0;
  if (MPI_T_init_thread(MPI_THREAD_SERIALIZED, &unused) != MPI_SUCCESS) return true;
  for (const char* variable : {"pmix_s1_major_version", "pmix_s2_major_version", "pmix_cray_major_version"}) {
    if (MPI_T_cvar_get_index(variable, &unused) == MPI_SUCCESS) return true;
  }
  return false;
#else
  return true;
#endif
}

const char* start(int* rank, int* size) {
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS) return "MPI_Init failed";
  if (provided < MPI_THREAD_SERIALIZED) return "the library was built without MPI_THREAD_SERIALIZED";
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  return reason_for(MPI_Comm_size(MPI_COMM_WORLD, size));
}

const char* send(const void* data, int bytes, int to, int tag, uint64_t* handle) {
  return reason_for(MPI_Isend(data, bytes, MPI_BYTE, to, tag, MPI_COMM_WORLD, as_request(handle)));
}

const char* receive(void* data, int bytes, int from, int tag, uint64_t* handle) {
  return reason_for(MPI_Irecv(data, bytes, MPI_BYTE, from, tag, MPI_COMM_WORLD, as_request(handle)));
}

const char* test(uint64_t handle, int* done) {
  return reason_for(MPI_Test(as_request(&handle), done, MPI_STATUS_IGNORE));
}

void finish() { MPI_Finalize(); }

}  // namespace

const TriremeMpi* trireme_mpi() {
  static constexpr TriremeMpi kModule = {TriremeMpi::kVersion,
                                         kLibrary,
                                         TRIREME_MPIEXEC,
                                         kLocalArguments,
                                         speaks_slurm_pmi,
                                         start,
                                         send,
                                         receive,
                                         test,
                                         finish};
  return &kModule;
}
