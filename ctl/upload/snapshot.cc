#include "ctl/upload/snapshot.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/archive/source_file.h"
#include "common/base/random.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "common/os/files.h"
#include "common/os/start_program.h"

namespace muster {
namespace {

// Each entry counts as this many bytes more, so that the size limit also bounds their number.
constexpr uint64_t kHeaderBytes = 1024;

absl::StatusOr<ProgramResult> Git(const std::string& folder, std::vector<std::string> arguments) {
  Environment env = CurrentEnvironment();
  // Inside a git hook these are set, and would point git at another repository.
  for (const char* name : {"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"}) env.erase(name);
  env["LC_ALL"] = std::string("C");  // One of its messages is looked for.
  arguments.insert(arguments.begin(), {"git", "-C", folder});
  return RunProgram(arguments, env, absl::Minutes(10));
}

// Git itself says what it ignores. NOT_FOUND if it is not installed.
absl::StatusOr<std::vector<std::string>> ListIgnored(const std::string& folder,
                                                     std::vector<std::string>& warnings) {
  std::vector<std::string> arguments = {"ls-files",  "-z",          "--others",
                                        "--ignored", "--directory", "--exclude-standard"};
  const std::string scratch = AbsolutePath("muster-git-" + RandomHex(8), TemporaryFolder());
  const absl::Cleanup remove = [&] { RemoveTree(scratch).IgnoreError(); };
  ASSIGN_OR_RETURN(const ProgramResult check, Git(folder, {"check-ignore", "--quiet", "."}));
  // Git refuses a repository that is another user's, for one.
  if (check.status > 1 && !absl::StrContains(check.errors, "not a git repository")) {
    warnings.push_back(absl::StrCat(
        "git refuses the repository of ", folder,
        ", so only the .gitignore files in that folder count, even for tracked files: ",
        Printable(check.errors.substr(0, check.errors.find('\n')))));
  }
  // Outside a repository, or in one that ignores the whole folder, only its own rules count.
  const bool in_repository =
      check.status == 1 || (check.status == 0 && PathExists(folder + "/.git"));
  if (!in_repository) {
    RETURN_IF_ERROR(Git("/", {"init", "--quiet", "--bare", scratch}).status());
    arguments.insert(arguments.begin(), {"--git-dir=" + scratch, "--work-tree=."});
  }
  ASSIGN_OR_RETURN(const ProgramResult listed, Git(folder, arguments));
  if (listed.status != 0) {
    return Refused("git cannot tell what to leave out of ", folder, ": ",
                   absl::StripAsciiWhitespace(listed.errors));
  }
  return absl::StrSplit(listed.output, '\0', absl::SkipEmpty());
}

class Walk {
 public:
  Walk(std::string root, const std::string& except) : root_(std::move(root)), ignored_({except}) {}

  // `prefix` is empty, or ends in a slash.
  absl::Status AddFolder(const std::string& prefix) {
    const std::string folder = absl::StrCat(root_, "/", prefix);
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
    if (prefix.empty() || std::ranges::binary_search(names, ".git")) {
      RETURN_IF_ERROR(AddRules(folder));
    }
    if (!has_git_ && std::ranges::binary_search(names, ".gitignore")) {
      return Refused("install git, which is needed to honour ", folder, ".gitignore");
    }
    for (const std::string& name : names) {
      if (name == ".git" || ignored_.contains(folder + name)) continue;
      RETURN_IF_ERROR(AddUnlessVanished(prefix + name));
    }
    return absl::OkStatus();
  }

  // Adds the file and the folders that lead to it, but nothing else that those hold.
  absl::Status AddIfLeftOut(const std::string& name) {
    std::vector<std::string>& names = snapshot_.names;
    if (std::ranges::count(names, name) > 0) return absl::OkStatus();
    for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
      if (std::ranges::count(names, name.substr(0, end)) == 0) names.push_back(name.substr(0, end));
    }
    return Add(name);
  }

  Snapshot Take() { return std::move(snapshot_); }

 private:
  absl::Status AddRules(const std::string& folder) {
    const absl::StatusOr<std::vector<std::string>> ignored =
        ListIgnored(folder, snapshot_.warnings);
    has_git_ = !absl::IsNotFound(ignored.status());
    if (!ignored.ok()) return has_git_ ? ignored.status() : absl::OkStatus();
    for (auto name = ignored->begin(); name != ignored->end(); ++name) {
      // Git also lists a folder that is not ignored but holds only ignored files. Those come next.
      const auto next = name + 1;
      if (name->ends_with('/') && next != ignored->end() && next->starts_with(*name)) continue;
      ignored_.insert(absl::StrCat(folder, absl::StripSuffix(*name, "/")));
    }
    return absl::OkStatus();
  }

  absl::Status AddUnlessVanished(const std::string& name) {
    const size_t names_before = snapshot_.names.size();
    absl::Status added = Add(name);
    // A file that was missing a moment ago may already be back, as when an editor saves it.
    if (added.ok() || !(absl::IsNotFound(added) || HasVanished(absl::StrCat(root_, "/", name)))) {
      return added;
    }
    snapshot_.names.resize(names_before);
    snapshot_.vanished.push_back(name);
    return absl::OkStatus();
  }

  absl::Status Add(const std::string& name) {
    struct stat info{};
    if (lstat(absl::StrCat(root_, "/", name).c_str(), &info) != 0) {
      return ErrnoError("cannot read ", root_, "/", name);
    }
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode)) {
      return absl::OkStatus();
    }
    const uint64_t bytes = S_ISREG(info.st_mode) ? info.st_size : 0;
    snapshot_.names.push_back(name);
    snapshot_.bytes += bytes;
    bytes_by_top_[name.substr(0, name.find('/'))] += bytes + kHeaderBytes;
    if (snapshot_.bytes + (kHeaderBytes * snapshot_.names.size()) > kMaxUploadBytes) {
      const auto largest = std::ranges::max_element(bytes_by_top_, {},
                                                    [](const auto& entry) { return entry.second; });
      return Invalid(root_, " holds more than the limit of 1 GiB, and ", Quoted(largest->first),
                     " alone at least ", FormatSize(largest->second),
                     "; list what the hosts do not need in .gitignore");
    }
    return S_ISDIR(info.st_mode) ? AddFolder(name + "/") : absl::OkStatus();
  }

  const std::string root_;
  // Whole paths.
  absl::flat_hash_set<std::string> ignored_;
  bool has_git_ = true;
  std::map<std::string, uint64_t> bytes_by_top_;
  Snapshot snapshot_;
};

}  // namespace

absl::StatusOr<Snapshot> ListSnapshot(const std::string& folder, const std::string& except,
                                      const std::string& needed) {
  Walk walk(folder, except);
  RETURN_IF_ERROR(walk.AddFolder(""));
  if (!needed.empty()) RETURN_IF_ERROR(walk.AddIfLeftOut(needed));
  return walk.Take();
}

}  // namespace muster
