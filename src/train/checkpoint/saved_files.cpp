#include "train/checkpoint/saved_files.h"

namespace trireme {

std::vector<ModelFiles::Entry> files_to_save(const ModelFiles& files) {
  std::vector<ModelFiles::Entry> entries = {
      {"config.json", files.config}};  // first, for the CheckpointStore knows a save by it
  entries.insert(entries.end(), files.others.begin(), files.others.end());
  if (!files.extra_tensors.empty()) entries.push_back({kExtraTensorsFile, pack_tensors(files.extra_tensors)});
  if (!files.reference_scores.empty()) entries.push_back({kReferenceScoresFile, pack_tensors(files.reference_scores)});
  return entries;
}

ModelFiles saved_files(const Checkpoint& checkpoint) {
  const Manifest& manifest = checkpoint.manifest();
  ModelFiles files;
  files.adapter_base = manifest.job.adapter_base;
  files.base_hashes = manifest.job.base_hashes;
  const std::string folder = std::string(Checkpoint::kSourceFolder) + "/";
  for (size_t part = 0; part < manifest.parts.size(); ++part) {
    const std::string& path = manifest.parts[part].name;
    if (!path.starts_with(folder)) continue;
    const std::string name = path.substr(folder.size());
    if (name == "config.json") {
      files.config = checkpoint.read_part(part);
    } else if (name == kExtraTensorsFile) {
      files.extra_tensors = unpack_tensors(checkpoint.read_part(part), checkpoint.location() + "/" + path);
    } else if (name == kReferenceScoresFile) {
      files.reference_scores = unpack_tensors(checkpoint.read_part(part), checkpoint.location() + "/" + path);
    } else {
      files.others.push_back({name, checkpoint.read_part(part)});
    }
  }
  return files;
}

}  // namespace trireme
