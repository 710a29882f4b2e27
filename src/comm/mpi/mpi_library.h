#pragma once

#include <string>
#include <vector>

#include "comm/transport.h"

struct TriremeMpi;

namespace trireme {

// The MPI module: $TRIREME_MPI_MODULE, or lib/trireme-mpi.so beside the program's bin/. Loading it starts nothing.
class MpiLibrary {
 public:
  // Throws an InputError if there is no usable module.
  MpiLibrary();
  // Whether a module was built, or the user has named one.
  static bool is_provided();

  std::string name() const;
  // Whether it can join the ranks of an srun that offers PMI but not PMIx.
  bool speaks_slurm_pmi() const;
  // The command, up to the program, that starts `ranks` ranks on this host.
  std::vector<std::string> local_launch_command(int ranks) const;

 private:
  friend class MpiTransport;

  const TriremeMpi* module_ = nullptr;
};

// This process as a rank of its launcher's job. A process has at most one.
class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(const MpiLibrary& library);

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  Handle send(const void* data, int bytes, int to, int tag) override;
  Handle receive(void* data, int bytes, int from, int tag) override;
  bool done(Handle handle) override;
  void finish() override;

 private:
  const TriremeMpi& module_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace trireme
