#pragma once

#include <functional>
#include <span>
#include <string>

#include "parallel/training_state.h"
#include "store/storage.h"
#include "train/checkpoint/manifest.h"

namespace trireme {

// The name of a parameter's tensor in a checkpoint.
std::string saved_name(Kept kind, const Parameter& parameter);

// Copies a dense tensor's bytes to the host.
using Download = std::function<void(void* to, const Tensor& from)>;

// Writes a rank's pieces as `folder`/`name`, in safetensors, a block at a time. Returns its fragment of the manifest.
Manifest write_pieces(Storage& storage, const std::string& folder, const std::string& name,
                      std::span<const KeptPiece> pieces, const Download& download);

Manifest::Part write_part(Storage& storage, const std::string& folder, const std::string& name,
                          std::string_view contents);

}  // namespace trireme
