#include "train/checkpoint/saver.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/clock.h"
#include "base/log.h"
#include "plan/dry_run.h"
#include "train/checkpoint/checkpoint.h"

namespace trireme {
namespace {

int64_t bytes_of(std::span<const KeptPiece> pieces) {
  int64_t bytes = 0;
  for (const KeptPiece& piece : pieces) bytes += piece.values.bytes();
  return bytes;
}

}  // namespace

Saver::Saver(Parts parts, StoredCheckpoints stored) : parts_(std::move(parts)), stored_(std::move(stored)) {
  if (stored_.newest) {
    best_ = stored_.newest->state.best;
    seconds_ = stored_.newest->state.save_seconds;
  }
  for (const ModelFiles::Entry& file : parts_.source_files) source_names_.push_back(file.name);
  to_remove_ = stored_.unusable;
  // A save that was cut short may be what fills the disk.
  parts_.ranks.on_leader([&] {
    for (const int64_t update : stored_.incomplete) parts_.store.remove(update, source_names_);
  });
  if (*parts_.job.checkpoint.background) copy_.reset(new std::byte[bytes_of(parts_.step.state().pieces_to_save())]);
}

void Saver::check_store(bool of_fallback) {
  Storage& storage = parts_.store.storage(of_fallback);
  if (checked_.contains(&storage)) return;
  // A new name each time, since NFS remembers that a file was absent.
  const std::string name = parts_.ranks.world().exchange(fmt::format(".probe-{:08x}", std::random_device()())).front();
  parts_.ranks.on_leader([&] { storage.write(name, name); });
  const auto look = [&] {
    try {
      storage.read_all({name, std::ssize(name)});
    } catch (const RunError&) {
      if (parts_.ranks.leads() || is_s3_url(storage.location(""))) throw;
      throw InputError(
          storage.location(""), "this rank does not see what rank 0 writes there",
          "put checkpoint.folder on a disk that all hosts share, or in S3; or do without, by checkpoint.every=null");
    }
  };
  const std::optional<Ending> failure = parts_.ranks.first_failure(look);
  parts_.ranks.on_leader([&] { storage.remove(name); });
  if (failure) throw SharedError(*failure);
  checked_.insert(&storage);
}

std::optional<int64_t> Saver::newest() const {
  return stored_.whole.empty() ? std::nullopt : std::optional(stored_.whole.back());
}

double Saver::guessed_seconds() const {
  constexpr double kSlowDisk = 50e6;  // bytes a second
  return static_cast<double>(checkpoint_bytes(parts_.step.settings())) / kSlowDisk;
}

void Saver::begin(const RunState& state, bool in_background, bool to_fallback) {
  expect(!is_under_way(), "one save is under way at a time");
  parts_.ranks.watchdog().halt_if_doomed("save that had not begun");
  state_ = state;
  in_background_ = in_background;
  is_committing_ = false;
  failure_.reset();
  began_ = std::chrono::steady_clock::now();
  worked_seconds_ = 0;
  if (newest() != state.update) parts_.store.place(state.update, to_fallback);
  try {
    check_store(parts_.store.is_in_fallback(state.update));
    // Its manifest would otherwise stand beside new files.
    if (stored_.unusable.contains(state.update))
      parts_.ranks.on_leader([&] { parts_.store.remove(state.update, source_names_); });
  } catch (const SharedError& error) {
    failure_ = error.ending;
  }

  // The tensors of this update may be saved already, and then only the manifest changes.
  paused_seconds_ = 0;
  if (failure_ || newest() == state.update) return start([] { return Manifest(); });
  std::vector<KeptPiece> pieces = parts_.step.state().pieces_to_save();
  if (state.steps_taken == 0)
    std::erase_if(pieces, [](const KeptPiece& piece) { return piece.kind != Kept::kWeights; });
  Download download = [this](void* to, const Tensor& from) { parts_.step.state().home().download(to, from); };
  if (in_background) {
    pieces = copy_to_host(std::move(pieces));
    download = [](void* to, const Tensor& from) { std::memcpy(to, from.row(0), from.bytes()); };
  }
  paused_seconds_ = seconds_since(began_);
  start([this, pieces, download] { return write(pieces, download); });
}

std::vector<KeptPiece> Saver::copy_to_host(std::vector<KeptPiece> pieces) {
  std::byte* next = copy_.get();
  for (KeptPiece& piece : pieces) {
    parts_.step.state().home().download(next, piece.values);
    piece.values = host_tensor(next, piece.values.dtype, 1, piece.values.cols);
    next += piece.values.bytes();
  }
  return pieces;
}

void Saver::start(std::function<Manifest()> work) {
  work_ = std::async(in_background_ ? std::launch::async : std::launch::deferred, [this, work = std::move(work)] {
    const Time start = std::chrono::steady_clock::now();
    Manifest result = work();
    worked_seconds_ = worked_seconds_ + seconds_since(start);
    return result;
  });
}

Manifest Saver::write(std::span<const KeptPiece> pieces, const Download& download) const {
  Storage& storage = parts_.store.storage_of(state_.update);
  const std::string folder = CheckpointStore::name_of(state_.update);
  // The small files go first: in S3 an unfinished upload is in no listing, so they mark the folder for cleaning.
  Manifest fragment;
  for (size_t i = 0; parts_.ranks.leads() && i < parts_.source_files.size(); ++i) {
    const ModelFiles::Entry& file = parts_.source_files[i];
    fragment.parts.push_back(
        write_part(storage, folder, fmt::format("{}/{}", Checkpoint::kSourceFolder, file.name), file.contents));
  }
  fragment.merge(write_pieces(storage, folder, CheckpointStore::name_of_rank(parts_.ranks.rank()), pieces, download));
  fragment.state.save_seconds = seconds_since(began_);
  return fragment;
}

bool Saver::can_advance() const { return work_.wait_for(std::chrono::seconds(0)) != std::future_status::timeout; }

std::optional<Saver::Outcome> Saver::advance() {
  Manifest fragment;
  const std::optional<Ending> failure = parts_.ranks.first_failure([&] { fragment = work_.get(); });
  if (!failure_) failure_ = failure;
  if (is_committing_) return conclude(failure_);

  is_committing_ = true;
  std::vector<std::string> fragments = parts_.ranks.world().exchange(fragment.text());
  if (!parts_.ranks.leads()) fragments.clear();
  start([this, fragments] {
    if (!parts_.ranks.leads()) return Manifest();
    const bool amends = newest() == state_.update;
    try {
      if (!failure_) commit(amends ? *stored_.newest : merged(fragments));
    } catch (const Error&) {
      if (!amends) discard();
      throw;
    }
    if (failure_ && !amends) discard();
    return Manifest();
  });
  return std::nullopt;
}

Manifest Saver::merged(const std::vector<std::string>& fragments) const {
  Manifest manifest{.job = parts_.record};
  for (const std::string& text : fragments) {
    const Manifest fragment = parse_manifest(text, "a rank's part of the manifest", /*fragment=*/true);
    manifest.merge(fragment);
    manifest.state.save_seconds = std::max(manifest.state.save_seconds, fragment.state.save_seconds);
  }
  return manifest;
}

// In S3 a second run may have held the lease for a moment, and taken these files for the remains of a save.
void Saver::check_parts_are_there(const Manifest& manifest) const {
  const std::string folder = CheckpointStore::name_of(state_.update);
  const std::vector<StoredFile> files = parts_.store.storage_of(state_.update).list(folder);
  for (const Manifest::Part& part : manifest.parts) {
    const auto found = std::ranges::find(files, folder + "/" + part.name, &StoredFile::name);
    if (found != files.end() && found->bytes == part.bytes) continue;
    throw RunError(parts_.store.location(state_.update), part.name + " has been removed or replaced",
                   "let only one run use a checkpoint folder");
  }
}

void Saver::commit(Manifest manifest) {
  const std::optional<double> seconds = manifest.state.save_seconds;
  manifest.state = state_;
  manifest.state.save_seconds = seconds;
  parts_.check_ownership(parts_.store.is_in_fallback(state_.update));
  if (is_s3_url(parts_.store.location(state_.update))) check_parts_are_there(manifest);
  parts_.store.storage_of(state_.update)
      .write(CheckpointStore::name_of(state_.update) + "/" + Manifest::kName, manifest.text());
  stored_.newest = std::move(manifest);
  to_remove_.erase(state_.update);
  prune();
}

// It lists no more than what it removes, so a save's cost does not grow with the checkpoints that are kept.
void Saver::prune() {
  std::ranges::set_difference(stored_.whole, kept_after_this_save(), std::inserter(to_remove_, to_remove_.end()));
  CheckpointStore& store = parts_.store;
  try {
    for (const int64_t update : std::vector(to_remove_.begin(), to_remove_.lower_bound(state_.update))) {
      // The output folder may go with its host, so a checkpoint there displaces none in checkpoint.folder.
      if (store.is_in_fallback(state_.update) && !store.is_in_fallback(update)) continue;
      store.remove(update, source_names_);
      to_remove_.erase(update);
    }
  } catch (const Error& error) {
    log::warning("an older checkpoint could not be removed: {}", error.what());
  }
}

// What a failed save has written may be what fills the disk.
void Saver::discard() {
  try {
    parts_.check_ownership(parts_.store.is_in_fallback(state_.update));
    parts_.store.remove(state_.update, source_names_);
  } catch (const Error&) {
    to_remove_.insert(state_.update);
  }
}

std::vector<int64_t> Saver::kept_after_this_save() const {
  std::vector<int64_t> whole = stored_.whole;
  if (newest() != state_.update) whole.push_back(state_.update);
  return checkpoints_to_keep(whole, parts_.job.checkpoint.keep,
                             state_.best ? std::optional(state_.best->update) : std::nullopt);
}

Saver::Outcome Saver::conclude(std::optional<Ending> failure) {
  const bool amended = newest() == state_.update;
  double seconds = 0;
  for (const std::string& each : parts_.ranks.world().exchange(json_number(worked_seconds_)))
    seconds = std::max(seconds, std::stod(each));
  if (!amended && (!failure || !seconds_)) seconds_ = seconds;
  if (failure) {
    if (!amended) stored_.unusable.insert(state_.update);
  } else {
    stored_.whole = kept_after_this_save();
    stored_.unusable.erase(state_.update);
    best_ = state_.best;
  }
  return {state_.update, seconds, in_background_ ? paused_seconds_ : seconds_since(began_), std::move(failure)};
}

}  // namespace trireme
