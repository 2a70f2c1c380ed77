#include "ctl/visit/download.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "common/archive/extract.h"
#include "common/base/random.h"
#include "common/base/status.h"
#include "common/os/files.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

bool IsRealFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(path, ignored));
}

// Returns nothing unless the path leads to an ordinary file.
std::optional<fs::file_time_type> TimeOfFile(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  // NFS answers from its cache for up to a minute, unless the file has just been opened.
  Open(path, O_RDONLY | O_NONBLOCK).IgnoreError();
  return fs::last_write_time(path, ignored);
}

// An archive keeps times to the second.
bool AreSameFiles(const std::string& copy, const std::string& target) {
  const std::optional<fs::file_time_type> time = TimeOfFile(target);
  if (!time || TimeOfFile(copy) != std::chrono::floor<std::chrono::seconds>(*time)) return false;
  std::ifstream first(copy, std::ios::binary);
  std::ifstream second(target, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

// A link that is in the way is replaced by a file or a link, and is an error for a folder.
absl::Status MoveInto(const std::string& from, const std::string& to) {
  if (!IsRealFolder(from) || !IsRealFolder(to)) {
    return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus()
                                                 : ErrnoError("cannot write ", to);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(from));
  for (const std::string& name : names) {
    RETURN_IF_ERROR(MoveInto(absl::StrCat(from, "/", name), absl::StrCat(to, "/", name)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> TargetOf(std::string source, const std::string& destination) {
  std::error_code error;
  if (!fs::is_directory(destination, error)) {
    if (destination.ends_with('/')) return Invalid("there is no folder ", destination);
    const fs::path target = fs::absolute(destination, error);
    // The copy would be renamed over it. /dev/stdout may lead to an ordinary file.
    if (fs::is_other(target, error) || target.parent_path() == "/dev") {
      return Invalid(destination, " is not a file or a folder; to print a file, use 'ctl exec -- ",
                     "cat PATH'");
    }
    return target.string();
  }
  const fs::path folder = fs::canonical(destination, error);
  RETURN_IF_ERROR(absl::ErrnoToStatus(error.value(), "cannot write in " + destination));
  while (source.ends_with('/')) source.pop_back();
  const std::string name = fs::path(source).filename();
  return name.empty() || name == "." || name == ".." || source == "~" ? folder.string()
                                                                      : (folder / name).string();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Download>> Download::Start(const std::string& source,
                                                          const std::string& destination) {
  ASSIGN_OR_RETURN(std::string target, TargetOf(source, destination));
  const std::string folder =
      IsRealFolder(target) ? target : fs::path(target).parent_path().string();
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  fcntl(pipe.read.get(), F_SETFL, 0);
  std::string draft = absl::StrCat(folder, "/.muster-cp-", RandomHex(8));
  if (mkdir(draft.c_str(), 0700) != 0 || chdir(draft.c_str()) != 0) {
    return ErrnoError("cannot write in ", folder);
  }
  return std::unique_ptr<Download>(
      new Download(std::move(target), std::move(draft), std::move(pipe)));
}

Download::Download(std::string target, std::string draft, Pipe pipe)
    : target_(std::move(target)),
      target_time_(TimeOfFile(target_)),
      draft_(std::move(draft)),
      archive_(std::move(pipe.write)) {
  extracted_ = std::async(std::launch::async, [input = std::move(pipe.read)]() mutable {
    absl::Status status = ExtractHere(input.get(), [](size_t) { return absl::OkStatus(); });
    input.Close();
    return status;
  });
}

Download::~Download() {
  archive_.Close();
  extracted_.wait();
  RemoveTree(draft_).IgnoreError();
}

absl::Status Download::Add(absl::string_view data) {
  const size_t of_heading = std::min(sizeof(uint64_t) - heading_.size(), data.size());
  absl::StrAppend(&heading_, data.substr(0, of_heading));
  data.remove_prefix(of_heading);
  received_ += data.size();
  progress_.Show(ProgressBar("copying", std::min(received_, total_bytes()), total_bytes()));
  // The reader also leaves, with no error, before the padding at the archive's end.
  return WriteAll(archive_.get(), data).ok() ? absl::OkStatus() : extracted_.get();
}

absl::Status Download::Finish() {
  archive_.Close();
  progress_.Show("");
  RETURN_IF_ERROR(extracted_.get());
  const std::string copy = draft_ + "/item";
  // On a shared disk the target may be the source itself. The job would then go on writing to the
  // files that the copy has replaced, and all of that would be lost.
  const fs::path draft_in_copy = fs::path(copy) / fs::path(draft_).filename();
  if (IsRealFolder(target_) && PathExists(draft_in_copy)) {
    return Refused(target_,
                   " is the job's own folder, which this machine shares; nothing is copied");
  }
  if (IsRealFolder(copy)) RETURN_IF_ERROR(RemoveTree(draft_in_copy));
  if (TimeOfFile(target_) != target_time_) {
    return Refused(target_,
                   " changed during the copy, so it is not replaced; it may be the job's own");
  }
  return AreSameFiles(copy, target_) ? absl::OkStatus() : MoveInto(copy, target_);
}

uint64_t Download::total_bytes() const {
  uint64_t bytes = 0;
  if (heading_.size() == sizeof bytes) std::memcpy(&bytes, heading_.data(), sizeof bytes);
  return bytes;
}

}  // namespace muster
