#include "common/os/fd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "common/base/status.h"

namespace muster {

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    Close();
    number_ = std::exchange(other.number_, -1);
  }
  return *this;
}

void Fd::Close() {
  if (valid()) close(std::exchange(number_, -1));
}

absl::StatusOr<Fd> Open(const std::string& path, int flags, int mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return ErrnoError("cannot open ", path);
  return fd;
}

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  Pipe pipe{.read = Fd(ends[0]), .write = Fd(ends[1])};
  if (fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0) return ErrnoError("cannot set up a pipe");
  return pipe;
}

absl::StatusOr<Fd> MakeMemoryFile(absl::string_view content) {
  Fd fd(memfd_create("muster", MFD_CLOEXEC));
  if (!fd.valid()) return ErrnoError("cannot make a file in memory");
  RETURN_IF_ERROR(WriteAll(fd.get(), content));
  if (lseek(fd.get(), 0, SEEK_SET) != 0) return ErrnoError("cannot rewind a file in memory");
  return fd;
}

absl::Status WriteAll(int fd, absl::string_view data) {
  while (!data.empty()) {
    const ssize_t written = write(fd, data.data(), data.size());
    if (written < 0 && errno != EINTR) return ErrnoError("cannot write");
    if (written > 0) data.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadAll(int fd, size_t limit) {
  std::string content;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) return ErrnoError("cannot read");
    if (count > 0) content.append(buffer.data(), count);
    if (content.size() > limit) {
      return absl::ResourceExhaustedError(absl::StrCat("larger than ", limit, " bytes"));
    }
  }
}

absl::StatusOr<std::string> ReadAt(int fd, uint64_t offset, size_t size) {
  std::string content(size, '\0');
  size_t filled = 0;
  while (filled < size) {
    const ssize_t count =
        pread(fd, &content[filled], size - filled, static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return ErrnoError("cannot read");
    if (count > 0) filled += count;
  }
  content.resize(filled);
  return content;
}

absl::StatusOr<uint64_t> FileSize(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return ErrnoError("cannot get a file's size");
  return info.st_size;
}

rlimit RaiseDescriptorLimit() {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit raised{.rlim_cur = before.rlim_max, .rlim_max = before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return before;
}

uint64_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

bool UsesFewerDescriptorsThan(uint64_t count) {
  const Fd lowest_free(eventfd(0, EFD_CLOEXEC));
  return lowest_free.valid() && std::cmp_less(lowest_free.get(), count);
}

}  // namespace muster
