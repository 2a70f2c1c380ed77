#include "common/os/pidfd.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

// These use syscall() because glibc before 2.36 has no wrappers.
namespace muster {

Fd OpenProcess(pid_t pid) {
  return pid > 1 ? Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) : Fd();
}

bool SignalProcess(const Fd& process, int signal) {
  return process.valid() && syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0) == 0;
}

bool WaitForProcess(const Fd& process, absl::Duration limit) {
  pollfd ended{.fd = process.get(), .events = POLLIN};
  const timespec wait = absl::ToTimespec(limit);
  return !process.valid() || TEMP_FAILURE_RETRY(ppoll(&ended, 1, &wait, nullptr)) > 0;
}

}  // namespace muster
