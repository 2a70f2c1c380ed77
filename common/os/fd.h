// Owned file descriptors, and whole reads and writes on them.
#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { Close(); }

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }
  void Close();

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Every descriptor made here is close-on-exec.
absl::StatusOr<Fd> Open(const std::string& path, int flags, int mode = 0600);
// Only the read end is non-blocking.
absl::StatusOr<Pipe> MakePipe();
// A file in memory holding `content`, for handing a child what must stay off disk and out of argv.
absl::StatusOr<Fd> MakeMemoryFile(absl::string_view content);

absl::Status WriteAll(int fd, absl::string_view data);
// Reads to the end, or fails with RESOURCE_EXHAUSTED past `limit` bytes.
absl::StatusOr<std::string> ReadAll(int fd, size_t limit);
// Returns fewer than `size` bytes only at the end of the file.
absl::StatusOr<std::string> ReadAt(int fd, uint64_t offset, size_t size);
absl::StatusOr<uint64_t> FileSize(int fd);

// Whether a call failed because this process or the machine is out of descriptors or memory, so
// that it may work later.
inline bool IsShortage(const absl::Status& status) { return absl::IsResourceExhausted(status); }

// Lets this process open as many as it may, and returns the limit that it had.
rlimit RaiseDescriptorLimit();

// How many descriptors this process may have.
uint64_t DescriptorLimit();
// Whether it uses fewer than that many. The kernel gives out the lowest number that is free, so
// this is told by opening one, and a few that are above a gap may go uncounted.
bool UsesFewerDescriptorsThan(uint64_t count);

}  // namespace muster
