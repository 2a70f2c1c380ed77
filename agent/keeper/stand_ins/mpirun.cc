#include "agent/keeper/stand_ins/mpirun.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/stand_ins/head_only.h"
#include "agent/keeper/stand_ins/keeper_connection.h"
#include "agent/keeper/stand_ins/own_streams.h"
#include "agent/keeper/stand_ins/real_program.h"
#include "agent/keeper/stand_ins/ssh.h"
#include "common/base/status.h"
#include "common/os/files.h"
#include "common/os/signals.h"

namespace muster {
namespace {

constexpr size_t kMostHostsReachedDirectly = 64;
constexpr std::array kQuestions = {"--version", "-version", "-V", "--help", "-help", "-h", "-info"};

// Returns the lines of Open MPI's configuration files, but for comments.
Words ConfiguredParameters(const JobView& job, const std::string& real) {
  std::error_code ignored;  // The program has just been found.
  const std::filesystem::path prefix =
      std::filesystem::canonical(real, ignored).parent_path().parent_path();
  // Debian keeps its file apart.
  const std::string folder = prefix == "/usr" ? "/etc/openmpi" : prefix / "etc";
  Words lines;
  for (const std::string& file :
       {job.Variable("HOME") + "/.openmpi/mca-params.conf", folder + "/openmpi-mca-params.conf"}) {
    const std::string text = ReadFile(file).value_or("");
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      lines.emplace_back(line.substr(0, line.find('#')));
    }
  }
  return lines;
}

// Open MPI refuses to have interfaces both included and excluded, so the user's choice stands.
void ChooseNetwork(const JobView& job, const Words& choices, Environment& env) {
  const std::string network = NetworkOfHosts(job);
  if (network.empty()) return;
  const auto choose = [&](const std::string& prefix, const std::string& parameter) {
    const auto names_it = [&](const std::string& word) {
      return absl::StrContains(word, parameter);
    };
    if (std::ranges::none_of(choices, names_it) && !env.contains(prefix + parameter + "exclude")) {
      env.emplace(prefix + parameter + "include", network);
    }
  };
  choose("OMPI_MCA_", "btl_tcp_if_");
  choose("OMPI_MCA_", "oob_tcp_if_");
  choose("PRTE_MCA_", "oob_tcp_if_");
  const std::string interface = job.Variable("GLOO_SOCKET_IFNAME");
  if (!interface.empty()) env.emplace("HYDRA_IFACE", interface);
}

Environment VariablesFor(const JobView& job, const std::string& real, const Words& arguments) {
  Environment env = job.env;
  env["PATH"] = absl::StrCat(job.hook, "/bin:", job.Variable("PATH"));
  env.emplace(kSshCarriesVariables, "1");
  // Open MPI would reach the rest through other hosts, whose ssh carries no variables.
  if (job.hosts.size() > kMostHostsReachedDirectly) {
    env.emplace("OMPI_MCA_plm_rsh_no_tree_spawn", "1");
    env.emplace("PRTE_MCA_plm_ssh_no_tree_spawn", "1");
  }
  Words choices = ConfiguredParameters(job, real);
  choices.insert(choices.end(), arguments.begin(), arguments.end());
  ChooseNetwork(job, choices, env);
  return env;
}

struct Ending {
  int code = 0;
  int signal = 0;
  // Something told the program to end, so it did not fail by itself.
  bool was_stopped = false;
};

// Runs the program as a child, and passes signals on to it.
absl::StatusOr<Ending> RunAndWait(const std::string& path, const Words& arguments,
                                  const Environment& env) {
  sigset_t watched;
  sigset_t before;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&watched, signal);
  }
  sigprocmask(SIG_BLOCK, &watched, &before);
  const pid_t child = fork();
  if (child < 0) return ErrnoError("cannot start ", path);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    Complain("mpirun", BecomeProgram(path, arguments, env).message());
    _exit(126);
  }
  Ending ending;
  int status = 0;
  for (pid_t ended = 0; ended != child; ended = waitpid(child, &status, WNOHANG)) {
    const int signal = sigwaitinfo(&watched, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    // Open MPI takes a second SIGTERM as an order to kill its processes at once.
    if (signal != SIGTERM || !ending.was_stopped) kill(child, signal);
    if (signal != SIGUSR1 && signal != SIGUSR2) ending.was_stopped = true;
  }
  if (WIFEXITED(status)) ending.code = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) ending.signal = WTERMSIG(status);
  return ending;
}

}  // namespace

std::string NetworkOfHosts(const JobView& job) {
  uint32_t first = 0;
  uint32_t differing = 0;
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    in_addr address{};
    if (inet_pton(AF_INET, job.hosts[i].address.c_str(), &address) != 1) return "";
    if (i == 0) first = ntohl(address.s_addr);
    differing |= first ^ ntohl(address.s_addr);
  }
  const int bits = std::countl_zero(differing);
  if (bits < 8 || bits == 32) return "";
  const uint32_t base = first & (~uint32_t{0} << (32 - bits));
  return absl::StrFormat("%d.%d.%d.%d/%d", base >> 24, (base >> 16) & 255, (base >> 8) & 255,
                         base & 255, bits);
}

absl::StatusOr<int> Mpirun(const JobView& job, const std::string& name, const Words& arguments) {
  const absl::StatusOr<std::string> real = FindRealProgram(job, name);
  if (arguments.size() == 1 && std::ranges::count(kQuestions, arguments[0]) > 0) {
    return real.ok() ? BecomeProgram(*real, arguments, job.env) : real.status();
  }
  RETURN_IF_ERROR(RequireHead(job, name));
  if (!real.ok()) {
    RETURN_IF_ERROR(FailJob(job.hook, std::string(real.status().message())));
    return real.status();
  }
  const Environment env = VariablesFor(job, *real, arguments);
  ASSIGN_OR_RETURN(const Ending ending, RunAndWait(*real, arguments, env));
  const int status = ShellStatus(ending.code, ending.signal);
  if (status != 0 && !ending.was_stopped) {
    // MPI's processes are not Muster's ranks, so nothing else would see past a closing `exit 0`.
    const absl::Status told =
        FailJob(job.hook, name + " " + DescribeExit(ending.code, ending.signal));
    if (!told.ok()) Complain(name, told.message());
  }
  return status;
}

}  // namespace muster
