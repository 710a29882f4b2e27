#pragma once

#include "base/files.h"
#include "export/inventory.h"

namespace trireme {

// Where an export's files are written before they take their place. Dropped before that, it leaves nothing.
class ExportDraft {
 public:
  explicit ExportDraft(const fs::path& destination);
  ExportDraft(const ExportDraft&) = delete;
  ExportDraft& operator=(const ExportDraft&) = delete;
  ~ExportDraft();

  const fs::path& path() const { return path_; }

  // Replaces the files that `inventory`, if any, has in the destination, and records the new ones. Any other file
  // stays, under a new name if its own is needed. A new folder appears whole. In one that exists, which may be a mount,
  // the earlier configs go first and the new ones come last, so no mixture of two models can be loaded.
  void publish(Inventory* inventory);

 private:
  fs::path destination_;
  fs::path path_;
};

}  // namespace trireme
