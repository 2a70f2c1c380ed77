#include "agent/keeper/checkpoints/layouts.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

#include "agent/keeper/checkpoints/cut_files.h"
#include "common/os/files.h"

namespace muster {
namespace {

using Path = std::filesystem::path;
using Names = std::vector<std::string>;

// Every host reads these at each start, often over NFS.
constexpr int kMostFilesRead = 256;
constexpr int kDeepestFolder = 2;
constexpr char kMegatronTracker[] = "latest_checkpointed_iteration.txt";
constexpr char kDeepSpeedTracker[] = "latest";

Names NamesIn(const Path& folder) { return ListFolder(folder).value_or(Names()); }

bool IsFolder(const Path& path) {
  std::error_code ignored;  // What cannot be looked at is found to be cut.
  return std::filesystem::is_directory(path, ignored);
}

bool Has(const Names& names, absl::string_view part) {
  return std::ranges::any_of(names,
                             [&](const auto& name) { return absl::StrContains(name, part); });
}

std::string ReadTracker(const Path& file) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(file, 4096).value_or("")));
}

std::optional<uint64_t> NumberAtEnd(absl::string_view name) {
  uint64_t number = 0;
  if (absl::SimpleAtoi(name.substr(name.find_last_not_of("0123456789") + 1), &number)) {
    return number;
  }
  return std::nullopt;
}

bool IsDraft(const std::string& name) {
  constexpr std::array kEndings = {".tmp",  "-tmp",     "_tmp",        ".temp",
                                   ".part", ".partial", ".incomplete", "-unfinished"};
  return name.starts_with("tmp-") || name.starts_with("tmp_") ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

// DeepSpeed and Megatron name a checkpoint in a file beside it, once every rank has saved.
std::string WhyNotTracked(const Path& folder, const char* tracker) {
  const std::string name = folder.filename();
  const std::string latest = ReadTracker(folder.parent_path() / tracker);
  const std::optional<uint64_t> number = NumberAtEnd(name);
  if (latest == name || (number && NumberAtEnd(latest) >= number)) return "";
  return absl::StrCat("the file '", tracker, "' beside it does not name it or a later one");
}

// The Trainer writes training_args.bin after the weights, and before any of these.
bool ComesAfterTrainingArgs(const std::string& file) {
  return file == kDeepSpeedTracker || (HoldsState(file) && !absl::StrContains(file, "model"));
}

// For a folder with no training_args.bin. Accelerate's save_state and people's own loops give their
// folders the Trainer's names too.
bool MayBeUnfinishedTrainers(const std::string& name, const Names& names) {
  constexpr std::array kFirstFiles = {"config.json", "model.safetensors", "pytorch_model",
                                      "global_step"};
  // Sharded FSDP and some subclasses never write that file. The last is accelerate's, which ends
  // with the random states.
  constexpr std::array kTelltales = {"rng_state", "_fsdp", "optimizer.bin"};
  const auto has = [&](const char* part) { return Has(names, part); };
  return name.starts_with("checkpoint-") && !has("random_states_") &&
         std::ranges::any_of(kFirstFiles, has) &&
         (std::ranges::any_of(kTelltales, has) ||
          std::ranges::none_of(names, ComesAfterTrainingArgs));
}

std::string WhyUnfinished(const Path& folder) {
  const std::string name = folder.filename();
  const Names names = NamesIn(folder);
  if (names.empty()) return "it is empty";
  if (!PathExists(folder / "trainer_state.json")) {
    if (Has(names, "training_args.bin")) return "it has no trainer_state.json";
    if (MayBeUnfinishedTrainers(name, names)) {
      return "it has no trainer_state.json; if the Trainer did not save it, set resume.complete";
    }
  }
  if (Has(names, "_model_states.pt") || Has(names, "_optim_states.pt")) {
    return WhyNotTracked(folder, kDeepSpeedTracker);
  }
  const bool tracked = PathExists(folder.parent_path() / kMegatronTracker);
  if (name.starts_with("iter_") && (tracked || Has(names, "mp_rank_") || Has(names, "common.pt"))) {
    return WhyNotTracked(folder, kMegatronTracker);
  }
  // The folder that those two save into is what they load from, too.
  const auto is_tag = [&](const std::string& inner) {
    return (inner.starts_with("global_step") || inner.starts_with("iter_")) &&
           IsFolder(folder / inner);
  };
  if (std::ranges::any_of(names, is_tag) && ReadTracker(folder / kDeepSpeedTracker).empty() &&
      ReadTracker(folder / kMegatronTracker).empty()) {
    return "no file in it names its latest checkpoint";
  }
  return "";
}

// A tracker vouches for the folder that it names, and the others beside it may be half written.
bool GoesDeeper(const Path& folder, int depth) {
  return depth < kDeepestFolder && !PathExists(folder / kMegatronTracker) &&
         !PathExists(folder / kDeepSpeedTracker);
}

void AddStateFiles(const Path& checkpoint, const Path& within, int depth, Names& files) {
  const bool goes_deeper = GoesDeeper(checkpoint / within, depth);
  for (const std::string& name : NamesIn(checkpoint / within)) {
    if (HoldsState(name)) {
      files.push_back(within / name);
    } else if (goes_deeper && IsFolder(checkpoint / within / name)) {
      AddStateFiles(checkpoint, within / name, depth + 1, files);
    }
  }
}

// Returns the first file that is cut or missing, relative to the checkpoint.
std::string FindCut(const Path& folder, int depth, int& files_left) {
  const Names names = NamesIn(folder);
  // Paddle, and PyTorch without collectives, put a number before that name.
  const auto is_index = [](const std::string& name) { return name.ends_with(".metadata"); };
  if (Has(names, ".distcp") && std::ranges::none_of(names, is_index)) return ".metadata";
  const bool goes_deeper = GoesDeeper(folder, depth);
  for (const std::string& name : names) {
    const Path path = folder / name;
    if (!IsFolder(path)) {
      const bool matters = HoldsState(path) || path.extension() == ".json";
      if (matters && files_left-- > 0 && IsCut(path)) return name;
    } else if (goes_deeper) {
      const std::string cut = FindCut(path, depth + 1, files_left);
      if (!cut.empty()) return absl::StrCat(name, "/", cut);
    }
  }
  return "";
}

}  // namespace

Names StateFilesIn(const Path& checkpoint) {
  Names files;
  AddStateFiles(checkpoint, "", 0, files);
  std::ranges::sort(files);
  return files;
}

std::vector<Path> TrackersOf(const Path& checkpoint) {
  std::vector<Path> trackers;
  for (const char* name : {kDeepSpeedTracker, kMegatronTracker}) {
    trackers.push_back(checkpoint.parent_path() / name);
    if (IsFolder(checkpoint)) trackers.push_back(checkpoint / name);
  }
  return trackers;
}

bool IsNoCheckpoint(const Path& path, const std::string& marker) {
  const std::string name = path.filename();
  if (marker.empty()) return IsDraft(name);
  const size_t place = marker.find("{}");
  if (place == std::string::npos) return name == marker;
  return !absl::StrContains(marker, '/') && name.starts_with(marker.substr(0, place)) &&
         name.ends_with(marker.substr(place + 2));
}

std::string WhyNotWhole(const Path& checkpoint, const std::string& marker) {
  const std::string name = checkpoint.filename();
  if (!marker.empty()) {
    const bool inside = IsFolder(checkpoint) && !absl::StrContains(marker, "{}");
    const std::string file = absl::StrReplaceAll(marker, {{"{}", name}});
    return PathExists((inside ? checkpoint : checkpoint.parent_path()) / file)
               ? ""
               : "there is no " + file;
  }
  if (!IsFolder(checkpoint)) {
    std::error_code ignored;  // IsCut fails too then.
    return std::filesystem::is_empty(checkpoint, ignored) || IsCut(checkpoint) ? "it is cut short"
                                                                               : "";
  }
  if (std::string why = WhyUnfinished(checkpoint); !why.empty()) return why;
  int files_left = kMostFilesRead;
  const std::string cut = FindCut(checkpoint, 0, files_left);
  return cut.empty() ? "" : absl::StrCat("its ", cut, " is missing or cut short");
}

std::string WhyLessThan(const Path& checkpoint, const Path& earlier) {
  Names own = StateFilesIn(checkpoint);
  Names usual = StateFilesIn(earlier);
  // The Trainer writes this file after all that it saves in folders. So a folder that only the
  // earlier one has was added later, as merged weights are.
  if (PathExists(checkpoint / "trainer_state.json")) {
    const auto is_in_folder = [](const std::string& file) { return absl::StrContains(file, '/'); };
    std::erase_if(own, is_in_folder);
    std::erase_if(usual, is_in_folder);
  }
  if (own.size() >= usual.size() || !std::ranges::includes(usual, own)) return "";
  return absl::StrCat("it lacks the ", *std::ranges::mismatch(usual, own).in1, " that ",
                      earlier.filename().string(), " has");
}

}  // namespace muster
