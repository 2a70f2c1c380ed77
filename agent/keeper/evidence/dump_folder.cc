#include "agent/keeper/evidence/dump_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/keeper/output/tail.h"
#include "common/base/json.h"
#include "common/os/files.h"

namespace muster {
namespace {

constexpr size_t kMaxErrorBytes = size_t{1} << 20;
constexpr char kErrorPrefix[] = "error-";

std::string ErrorFile(uint32_t rank) { return absl::StrCat(kErrorPrefix, rank, ".json"); }

}  // namespace

std::shared_ptr<const DumpFolder> DumpFolder::Make(const std::string& prefix,
                                                   const v1::Account& account) {
  auto made = std::make_shared<DumpFolder>();
  made->path_ = prefix + "XXXXXX";
  if (mkdtemp(made->path_.data()) == nullptr) return nullptr;
  made->folder_ = Open(made->path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).value_or(Fd());
  made->owner_ = account.uid();
  // systemd-tmpfiles spares a locked folder, however long the job runs.
  flock(made->folder_.get(), LOCK_SH | LOCK_NB);
  if (account.uid() == geteuid() ||
      fchown(made->folder_.get(), account.uid(), account.gid()) == 0) {
    return made;
  }
  rmdir(made->path_.c_str());
  return nullptr;
}

void DumpFolder::AddVariables(uint32_t rank, const Environment& shared, Environment& own) const {
  const auto is_set = [&](const char* name) { return shared.contains(name) || own.contains(name); };
  constexpr char kErrorName[] = "TORCHELASTIC_ERROR_FILE";
  if (!is_set(kErrorName)) own[kErrorName] = absl::StrCat(path_, "/", ErrorFile(rank));
  // PyTorch appends the rank to the value. Its older releases read the second name.
  constexpr std::array kNames = {"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"};
  if (is_set(kNames[0]) || is_set(kNames[1])) return;
  for (const char* name : kNames) own[name] = path_ + "/flight_recorder_rank_";
}

std::string DumpFolder::ReadError(uint32_t rank) const {
  const Fd file(openat(folder_.get(), ErrorFile(rank).c_str(),
                       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat info{};
  if (fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_uid != owner_) return "";
  v1::TorchError error;
  const std::string json = ReadAll(file.get(), kMaxErrorBytes).value_or("");
  if (!FromJson(json, error).ok()) return "";
  return Condense(error.message().extra_info().py_callstack());
}

bool DumpFolder::RemoveIfUnused() const {
  const std::string held = absl::StrCat("/proc/self/fd/", folder_.get());
  for (const std::string& name : ListFolder(held).value_or(std::vector<std::string>())) {
    if (name.starts_with(kErrorPrefix)) unlinkat(folder_.get(), name.c_str(), 0);
  }
  return rmdir(path_.c_str()) == 0 || errno != ENOTEMPTY;
}

}  // namespace muster
