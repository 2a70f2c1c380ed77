#include "agent/keeper/checkpoints/cut_files.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

#include "common/os/fd.h"

namespace muster {
namespace {

// The longest comment that may follow a zip file's last record, and that record.
constexpr uint64_t kEndBytes = 65'535 + 22;
// The format's own limit.
constexpr uint64_t kMostHeaderBytes = 100'000'000;

// The file is the header's length in 8 bytes, a JSON header, and then the tensors' data.
bool IsCutSafetensors(int file, const std::string& start, uint64_t size) {
  uint64_t header_bytes = 0;
  if (start.size() < sizeof header_bytes) return true;
  std::memcpy(&header_bytes, start.data(), sizeof header_bytes);
  if (header_bytes == 0 || header_bytes > kMostHeaderBytes) return true;
  const std::string header = ReadAt(file, sizeof header_bytes, header_bytes).value_or("");
  const std::vector<absl::string_view> parts = absl::StrSplit(header, "\"data_offsets\"");
  uint64_t data_bytes = 0;
  for (size_t i = 1; i < parts.size(); ++i) {
    const absl::string_view offsets = parts[i].substr(0, parts[i].find(']'));
    if (uint64_t end = 0; absl::SimpleAtoi(offsets.substr(offsets.find(',') + 1), &end)) {
      data_bytes = std::max(data_bytes, end);
    }
  }
  return size < sizeof header_bytes + header_bytes + data_bytes;
}

}  // namespace

bool HoldsState(const std::filesystem::path& file) {
  constexpr std::array kEndings = {".bin",      ".ckpt", ".distcp", ".npz", ".pdopt",
                                   ".pdparams", ".pkl",  ".pt",     ".pth", ".safetensors"};
  return std::ranges::count(kEndings, file.extension().string()) > 0;
}

bool IsCut(const std::filesystem::path& file) {
  const absl::StatusOr<Fd> opened = Open(file, O_RDONLY | O_NONBLOCK);
  if (!opened.ok()) return true;
  const uint64_t size = FileSize(opened->get()).value_or(0);
  // A rank that had nothing to save leaves an empty shard.
  if (size == 0) {
    return (HoldsState(file) && file.extension() != ".distcp") || file.extension() == ".json";
  }
  const std::string start = ReadAt(opened->get(), 0, sizeof(uint64_t)).value_or("");
  if (file.extension() == ".safetensors") return IsCutSafetensors(opened->get(), start, size);
  const auto end = [&] {
    return ReadAt(opened->get(), size - std::min(size, kEndBytes), kEndBytes).value_or("");
  };
  if (start.starts_with("PK\x03\x04")) return !absl::StrContains(end(), "PK\x05\x06");
  // Python indents, so only the outermost brace starts a line.
  if (file.extension() == ".json" && start.starts_with("{\n ")) {
    return !absl::StrContains(end(), "\n}");
  }
  return file.extension() == ".json" && start.starts_with('{') &&
         !absl::EndsWith(absl::StripTrailingAsciiWhitespace(end()), "}");
}

}  // namespace muster
