#include "common/os/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "common/base/status.h"

namespace muster {
namespace {

bool Await(int fd, short events, absl::Duration limit) {
  pollfd wanted{.fd = fd, .events = events};
  const int milliseconds =
      limit == absl::InfiniteDuration() ? -1 : static_cast<int>(absl::ToInt64Milliseconds(limit));
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, milliseconds)) > 0;
}

}  // namespace

std::optional<std::string> ReadSome(int fd) {
  std::array<char, 65536> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  return std::string(buffer.data(), count < 0 ? 0 : count);
}

bool IsReadable(int fd, absl::Duration limit) { return Await(fd, POLLIN, limit); }

absl::Status WritePatiently(int fd, absl::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (count >= 0) {
      data.remove_prefix(count);
    } else if (errno == EAGAIN) {
      Await(fd, POLLOUT, absl::InfiniteDuration());
    } else {
      return ErrnoError("cannot write");
    }
  }
  return absl::OkStatus();
}

bool HasInput() {
  struct stat input{};
  struct stat null{};
  if (fstat(STDIN_FILENO, &input) != 0) return false;
  return !S_ISCHR(input.st_mode) || stat("/dev/null", &null) != 0 || input.st_rdev != null.st_rdev;
}

void FillStandardStreams() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    // The kernel gives out the lowest number that is free.
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace muster
