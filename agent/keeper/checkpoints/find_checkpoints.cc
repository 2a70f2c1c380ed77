#include "agent/keeper/checkpoints/find_checkpoints.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <ranges>
#include <set>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

#include "agent/keeper/checkpoints/layouts.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/fd.h"

namespace muster {
namespace {

using Path = std::filesystem::path;

// Enough for hosts that see different ones to agree, and to fall back twice.
constexpr int kMostWhole = 6;
constexpr size_t kMostPassedOver = 3;
constexpr char kDigits[] = "0123456789";

struct Match {
  Path path;
  int64_t modified = 0;
  uint64_t step = 0;
  // WhyNotWhole's answer, once it is known. It costs many reads, often over NFS.
  std::optional<std::string> why_not_whole;

  const std::string& WhyNotWhole(const std::string& marker) {
    if (!why_not_whole) why_not_whole = muster::WhyNotWhole(path, marker);
    return *why_not_whole;
  }
};

// What is not there yet has no checkpoints. What cannot be read may well have some.
bool IsAbsence(int error) { return error == ENOENT || error == ENOTDIR; }

absl::StatusOr<std::vector<Match>> Glob(const std::string& pattern) {
  glob_t found{};
  const absl::Cleanup free_found = [&] { globfree(&found); };
  const auto is_fatal = [](const char*, int error) { return IsAbsence(error) ? 0 : 1; };
  // glob reports no error for a pattern with no wildcard. NOCHECK returns it, to be tried below.
  if (glob(pattern.c_str(), GLOB_BRACE | GLOB_NOCHECK, is_fatal, &found) != 0) {
    return ErrnoError("cannot look for ", Quoted(pattern));
  }
  std::vector<Match> matches;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    std::error_code error;
    const auto time = std::filesystem::last_write_time(path, error);
    if (IsAbsence(error.value())) continue;
    RETURN_IF_ERROR(absl::ErrnoToStatus(error.value(), "cannot look at " + Quoted(path)));
    matches.push_back({.path = path, .modified = time.time_since_epoch().count()});
  }
  return matches;
}

// A save over the files of an earlier one leaves their folder's own time as it was, and an
// evaluation that adds its results there changes it.
int64_t LastSaved(const Match& match) {
  std::optional<int64_t> latest;
  for (const std::string& file : StateFilesIn(match.path)) {
    std::error_code gone;
    const auto time = std::filesystem::last_write_time(match.path / file, gone);
    if (!gone) latest = std::max<std::optional<int64_t>>(latest, time.time_since_epoch().count());
  }
  return latest.value_or(match.modified);
}

// A checkpoint that only cannot be read just now must not be passed over, and then overwritten.
absl::Status CheckReadable(const Path& checkpoint) {
  std::vector<Path> paths = TrackersOf(checkpoint);
  paths.push_back(checkpoint);
  for (const std::string& file : StateFilesIn(checkpoint)) paths.push_back(checkpoint / file);
  for (const Path& path : paths) {
    absl::Status opened = Open(path, O_RDONLY | O_NONBLOCK).status();
    if (!opened.ok() && !absl::IsNotFound(opened)) return opened;
  }
  return absl::OkStatus();
}

// Reads 400 from "epoch=3-step=400.ckpt" or "checkpoint-400", and nothing from "loss=0.4.ckpt".
std::optional<uint64_t> StepIn(const std::string& name) {
  const size_t label = name.rfind("step");
  const bool is_labelled = label != std::string::npos;
  const size_t from = name.find_first_of(kDigits, is_labelled ? label : 0);
  if (from == std::string::npos) return std::nullopt;
  // In "500steps_loss2.31", what follows the label is some other number.
  const bool follows_number = is_labelled && label > 0 && absl::ascii_isdigit(name[label - 1]);
  if (follows_number && name.find_first_not_of("s=_-:.", label + sizeof "step" - 1) != from) {
    return std::nullopt;
  }
  const size_t end = std::min(name.find_first_not_of(kDigits, from), name.size());
  uint64_t step = 0;
  if ((!is_labelled && name.find_first_of(kDigits, end) != std::string::npos) ||
      !absl::SimpleAtoi(name.substr(from, end - from), &step)) {
    return std::nullopt;
  }
  return step;
}

// Reads 3 from "step=200-epoch=3" or "gpt2_ep3_step200", and 0 from a name with no epoch.
uint64_t EpochIn(absl::string_view name) {
  const std::string lower = absl::StrCat("_", absl::AsciiStrToLower(name));
  // A short label may be part of a model's name, so it counts only where there is no longer one.
  for (const std::string label : {"epoch", "_ep", "-ep", "_e", "-e"}) {
    // Lightning may add "_epoch" to the name of a metric, further on.
    const size_t at = label == "epoch" ? lower.find(label) : lower.rfind(label);
    if (at == std::string::npos) continue;
    const size_t from = std::min(lower.find_first_not_of("s=_-:", at + label.size()), lower.size());
    const std::string digits = lower.substr(from, lower.find_first_not_of(kDigits, from) - from);
    if (uint64_t epoch = 0; absl::SimpleAtoi(digits, &epoch)) return epoch;
  }
  return 0;
}

// Some loops count steps from 0 in each epoch, and others count epochs from 0 after a restart.
bool EpochsRiseWithSteps(const std::vector<Match>& matches) {
  std::set<std::pair<uint64_t, uint64_t>> epochs_by_step;
  for (const Match& match : matches) {
    const std::string name = match.path.filename();
    epochs_by_step.emplace(StepIn(name).value_or(0), EpochIn(name));
  }
  return std::ranges::is_sorted(std::views::values(epochs_by_step));
}

// A copy changes files' times, so the steps in their names count first. But those say nothing
// across two runs' folders, or across two series of names.
void SortNewestFirst(std::vector<Match>& matches) {
  std::set<std::string> series;
  bool all_have_steps = true;
  for (const Match& match : matches) {
    std::string name = match.path.filename();
    all_have_steps = all_have_steps && StepIn(name);
    std::erase_if(name, absl::ascii_isdigit);
    series.insert(match.path.parent_path() / name);
  }
  const bool steps_tell = all_have_steps && series.size() == 1 && EpochsRiseWithSteps(matches);
  for (Match& match : matches) {
    if (steps_tell) {
      match.step = StepIn(match.path.filename()).value_or(0);
    } else {
      match.modified = LastSaved(match);
    }
  }
  std::ranges::sort(matches, std::greater(), [](const Match& match) {
    return std::tie(match.step, match.modified, match.path);
  });
}

// Compares it with the nearest earlier one that was itself finished.
std::string WhyLessThanEarlier(const Path& checkpoint, std::span<Match> earlier) {
  for (Match& match : earlier.first(std::min(earlier.size(), kMostPassedOver))) {
    if (match.path.parent_path() != checkpoint.parent_path()) break;
    std::string why = WhyLessThan(checkpoint, match.path);
    if (!why.empty() || match.WhyNotWhole("").empty()) return why;
  }
  return "";
}

}  // namespace

absl::StatusOr<FoundCheckpoints> FindCheckpoints(const v1::CheckpointSearch& search) {
  const std::string& marker = search.resume().complete();
  ASSIGN_OR_RETURN(std::vector<Match> matches, Glob(search.resume().from()));
  // The pattern may match drafts and markers too, which must not upset the order of the rest.
  std::erase_if(matches, [&](const Match& match) { return IsNoCheckpoint(match.path, marker); });
  SortNewestFirst(matches);
  FoundCheckpoints found;
  for (size_t i = 0; i < matches.size() && found.checkpoints.whole_size() < kMostWhole; ++i) {
    const Path& path = matches[i].path;
    std::string why = matches[i].WhyNotWhole(marker);
    if (why.empty() && marker.empty() && !search.size_may_change()) {
      why = WhyLessThanEarlier(path, std::span(matches).subspan(i + 1));
    }
    if (why.empty()) {
      v1::Checkpoint& whole = *found.checkpoints.add_whole();
      whole.set_path(path);
      whole.set_modified(LastSaved(matches[i]));
    } else if (found.checkpoints.whole().empty() && found.passed_over.size() < kMostPassedOver) {
      RETURN_IF_ERROR(CheckReadable(path));
      found.passed_over.push_back(
          Printable(absl::StrCat("resume passes over ", path.string(), ": ", why)));
    }
  }
  return found;
}

absl::Status PrintCheckpoints() {
  v1::CheckpointSearch search;
  if (!search.ParseFromFileDescriptor(STDIN_FILENO)) return Invalid("cannot read the pattern");
  ASSIGN_OR_RETURN(const FoundCheckpoints found, FindCheckpoints(search));
  for (const std::string& sentence : found.passed_over) {
    RETURN_IF_ERROR(WriteAll(STDERR_FILENO, sentence + "\n"));
  }
  return WriteAll(STDOUT_FILENO, found.checkpoints.SerializeAsString());
}

}  // namespace muster
