#include "agent/keeper/preparation/nccl_config.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/os/fd.h"

namespace muster {
namespace {

// NCCL passes over a file that it cannot read, and allows no space around a name.
bool NamesInterface(const std::string& path) {
  constexpr absl::string_view kWanted = "\nNCCL_SOCKET_IFNAME=";
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> block{};
  // The start of the file counts as a line end.
  size_t matched = 1;
  for (ssize_t size = 0; (size = read(file.get(), block.data(), block.size())) > 0;) {
    for (const char c : absl::string_view(block.data(), size)) {
      if (c != kWanted[matched]) matched = 0;
      if (c == kWanted[matched]) ++matched;
      if (matched == kWanted.size()) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::string> NcclConfigFiles(Environment env, const std::string& home) {
  // AMD's RCCL reads the same variables, from files of its own name.
  const std::string name = env["ROCR_VISIBLE_DEVICES"].empty() ? "nccl.conf" : "rccl.conf";
  std::vector<std::string> files = {"/etc/" + name};
  if (const std::string& named = env["NCCL_CONF_FILE"]; !named.empty()) {
    files.push_back(named);
  } else if (env["MUSTER_GPUS_PER_HOST"] != "0") {
    // A job with no GPUs cannot use NCCL, and should not wait for a home that it may not need.
    files.push_back(absl::StrCat(home, "/.", name));
  }
  return files;
}

bool AnyNamesNcclInterface(const std::vector<std::string>& files) {
  return std::ranges::any_of(files, NamesInterface);
}

}  // namespace muster
