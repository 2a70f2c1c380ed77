#include "agent/keeper/stand_ins/real_program.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_split.h"

#include "common/base/status.h"

namespace muster {
namespace {

bool AreSameFile(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

absl::StatusOr<std::string> FindRealProgram(const JobView& job, const std::string& name) {
  const std::string folders = job.Variable("PATH");
  for (const absl::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(folder, "/", name);
    if (access(path.c_str(), X_OK) == 0 && !AreSameFile(path, "/proc/self/exe") &&
        !AreSameFile(path, absl::StrCat(job.hook, "/bin/", name))) {
      return path;
    }
  }
  return absl::NotFoundError(absl::StrCat("Muster runs the real ", name, " for this, but ",
                                          job.hosts[job.own_host].name,
                                          " has none on PATH=", folders));
}

absl::Status BecomeProgram(const std::string& path, const Words& arguments,
                           const Environment& env) {
  // Given its full path as its name, Open MPI would put its own folder first on the ranks' PATH.
  // MPICH's Hydra needs that path, or it looks for its helper beside the stand-in.
  std::error_code error;
  const bool is_hydra = std::filesystem::canonical(path, error).extension() == ".hydra";
  Words argv = {is_hydra ? path : path.substr(path.rfind('/') + 1)};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  Words entries;
  for (const auto& [name, value] : env) entries.push_back(absl::StrCat(name, "=", value));
  execve(path.c_str(), Pointers(argv).data(), Pointers(entries).data());
  return ErrnoError("cannot run ", path);
}

}  // namespace muster
