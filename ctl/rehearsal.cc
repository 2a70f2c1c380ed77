#include "ctl/rehearsal.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/files.h"
#include "common/job_spec.h"
#include "common/random.h"
#include "common/start_program.h"
#include "common/status.h"
#include "common/text.h"
#include "ctl/local_cluster.h"
#include "ctl/terminal.h"

namespace muster {
namespace {

std::vector<LocalHost> HostsFor(const v1::JobSpec& spec) {
  std::vector<LocalHost> hosts = NumberedHosts(HostCount(spec));
  bool stand_ins = false;
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (!spec.hosts().empty()) hosts[i].name = spec.hosts(static_cast<int>(i)).name();
    const v1::GpuRequest& gpus = GpusOn(spec, i);
    hosts[i].devices.assign(gpus.ids().ids().begin(), gpus.ids().ids().end());
    for (uint32_t id = 0; id < gpus.count(); ++id) hosts[i].devices.push_back(absl::StrCat(id));
    stand_ins = stand_ins || !hosts[i].devices.empty();
  }
  if (stand_ins) Say("--local: each host is given the GPU ids that the job asks for, unchecked");
  return hosts;
}

}  // namespace

absl::StatusOr<Rehearsal> Rehearsal::Start(v1::JobSpec& spec) {
  if (HostCount(spec) > kMaxLocalHosts) {
    return Invalid("--local starts at most ", kMaxLocalHosts,
                   " hosts; rehearse with --set hosts=2");
  }
  if (!spec.master_addr().empty()) {
    Say("--local: master_addr ", spec.master_addr(), " is replaced by this machine's");
    spec.clear_master_addr();
  }
  const std::vector<LocalHost> hosts = HostsFor(spec);
  std::error_code error;
  const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
  const std::string folder = AbsolutePath("muster-" + RandomHex(8), error ? "/tmp" : temporary);

  Rehearsal rehearsal;
  ASSIGN_OR_RETURN(Pipe lifeline, MakePipe());
  ASSIGN_OR_RETURN(
      rehearsal.guardian_,
      StartProgram({"/proc/self/exe", "down", "--state-dir", folder, "--when-input-ends"},
                   CurrentEnvironment(), {{STDIN_FILENO, lifeline.read.get()}}));
  rehearsal.lifeline_ = std::move(lifeline.write);
  ASSIGN_OR_RETURN(rehearsal.config_, StartLocalCluster(folder, hosts));
  return rehearsal;
}

void Rehearsal::End() {
  lifeline_.Close();
  if (ReapProgram(guardian_) != 0) {
    Warn(absl::StrCat("the private cluster did not stop; try 'ctl down --state-dir ",
                      config_.started_in, "'"));
  }
}

}  // namespace muster
