#include "agent/machine/keeper_process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "absl/strings/ascii.h"

#include "common/base/logging.h"
#include "common/base/random.h"
#include "common/base/status.h"
#include "common/os/files.h"
#include "common/os/start_program.h"

namespace muster {
namespace {

using SocketCall = int (*)(int, const sockaddr*, socklen_t);

// A socket's path may be only 107 bytes long, so it is reached through a descriptor of its folder.
absl::StatusOr<Fd> UseSocket(const AttemptFolder& folder, SocketCall bind_or_connect) {
  ASSIGN_OR_RETURN(const Fd parent, Open(folder.path(), O_PATH | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::StrCat("/proc/self/fd/", parent.get(), "/", AttemptFolder::kSocketName)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return ErrnoError("cannot make a socket");
  if (bind_or_connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
    return fd;
  }
  if (errno == ECONNREFUSED || errno == ENOENT) return Fd();
  return ErrnoError("cannot use the socket in ", folder.path());
}

// systemd-run makes the scope and then becomes the command. Debian has no static libsystemd.
std::vector<std::string> InScope(const std::string& scope, std::vector<std::string> argv) {
  if (scope.empty()) return argv;
  argv.insert(argv.begin(), {"systemd-run", "--quiet", "--collect", "--scope", "--unit=" + scope,
                             "--description=Muster job", "--slice=muster.slice",
                             "--property=Delegate=yes", "--property=TasksMax=infinity", "--"});
  return argv;
}

}  // namespace

bool ScopesWork() {
  const absl::StatusOr<ProgramResult> trial =
      RunProgram(InScope("muster-trial-" + RandomHex(8), {"/bin/true"}), {}, absl::Seconds(20));
  if (trial.ok() && trial->status == 0) return true;
  LogWarning("jobs get no scopes of their own: ",
             trial.ok() ? absl::StripAsciiWhitespace(trial->errors) : trial.status().message());
  return false;
}

absl::StatusOr<Fd> StartKeeperProcess(const std::string& program, const AttemptFolder& folder,
                                      const v1::Plan& plan, const std::string& scope) {
  ASSIGN_OR_RETURN(const Fd listener, UseSocket(folder, bind));
  if (listen(listener.get(), SOMAXCONN) != 0) return ErrnoError("cannot listen in ", folder.path());
  // The plan holds the job's secrets, so it stays off the disk.
  ASSIGN_OR_RETURN(const Fd input, MakeMemoryFile(plan.SerializeAsString()));
  return StartProgram(InScope(scope, {program, folder.path()}), {},
                      {{STDIN_FILENO, input.get()},
                       {STDERR_FILENO, STDERR_FILENO},
                       {kKeeperListenerFd, listener.get()}});
}

absl::StatusOr<Fd> ConnectToKeeper(const AttemptFolder& folder) {
  return UseSocket(folder, connect);
}

bool KeeperNeverStarted(const AttemptFolder& folder) {
  if (!PathExists(folder.unclaimed_mark())) {
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder.path());
    return names.ok() && names->empty();
  }
  // One that is on its way has the socket, and may come and go between these looks.
  const absl::StatusOr<Fd> connection = ConnectToKeeper(folder);
  return connection.ok() && !connection->valid() && PathExists(folder.unclaimed_mark());
}

}  // namespace muster
