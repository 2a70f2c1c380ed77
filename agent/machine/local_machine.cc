#include "agent/machine/local_machine.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"

#include "agent/keeper/teardown.h"
#include "agent/machine/interface_choice.h"
#include "agent/machine/keeper_process.h"
#include "agent/machine/ports.h"
#include "agent/machine/sweep.h"
#include "common/base/logging.h"
#include "common/base/random.h"
#include "common/base/status.h"
#include "common/job/plan.h"
#include "common/os/account.h"
#include "common/os/environment.h"
#include "common/os/files.h"
#include "common/os/procfs.h"
#include "common/os/start_program.h"

namespace muster {
namespace {

template <typename Message>
std::optional<Message> ReadMessage(const std::string& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  Message message;
  if (!bytes.ok() || bytes->empty() || !message.ParseFromString(*bytes)) return std::nullopt;
  return message;
}

// It becomes the name of a folder.
bool IsAttemptId(const std::string& id) {
  return !id.empty() && std::ranges::all_of(id, absl::ascii_isxdigit);
}

}  // namespace

LocalMachine::LocalMachine(EventLoop& loop, MachineSettings settings,
                           const ControllerAccess& access, LogShipper& shipper,
                           std::function<void(const v1::AgentMessage&)> tell_controller)
    : loop_(loop),
      settings_(std::move(settings)),
      boot_id_(BootId()),
      access_(access),
      shipper_(shipper),
      tell_controller_(std::move(tell_controller)) {}

absl::Status LocalMachine::Recover() {
  RETURN_IF_ERROR(MakeFolder(settings_.folder));
  ASSIGN_OR_RETURN(const std::vector<std::string> ids, ListFolder(settings_.folder));
  for (const std::string& id : ids) {
    if (!IsAttemptId(id)) continue;
    // The controller will order it again.
    if (KeeperNeverStarted(FolderOf(id)) && RemoveTree(FolderOf(id).path()).ok()) continue;
    // Even without its record, an attempt's keeper must be found, and the controller told.
    v1::StartRecord record =
        ReadMessage<v1::StartRecord>(FolderOf(id).start_record()).value_or(v1::StartRecord());
    record.set_attempt_id(id);
    LogInfo("found job ", record.job_id(), " from before this agent started");
    attempts_.Adopt(record, record.boot_id() != boot_id_);
    Follow(record);
  }
  return absl::OkStatus();
}

v1::PortReport LocalMachine::FindPort(uint32_t wanted) {
  const absl::StatusOr<uint16_t> port = FindFreePort(wanted);
  v1::PortReport report;
  report.set_port(port.value_or(0));
  report.set_error(std::string(port.status().message()));
  return report;
}

absl::Status LocalMachine::StartKeeper(const std::string& attempt_id,
                                       const v1::Assignment& assignment) {
  if (!IsAttemptId(attempt_id)) return Invalid("the controller sent a malformed attempt id");
  ASSIGN_OR_RETURN(const v1::Plan plan, PlanFor(attempt_id, assignment));
  v1::StartRecord record;
  record.set_attempt_id(attempt_id);
  record.set_job_id(assignment.job_id());
  *record.mutable_gpu_ids() = assignment.host().gpu_ids();
  record.set_boot_id(boot_id_);
  if (absl::Status launched = Launch(record, plan); !launched.ok()) {
    RemoveTree(FolderOf(attempt_id).path()).IgnoreError();
    return launched;
  }
  Follow(record);
  LogInfo("preparing job ", assignment.job_id(), " for ", assignment.user());
  return absl::OkStatus();
}

void LocalMachine::TellKeeper(const v1::Order& order) {
  if (const auto keeper = keepers_.find(order.attempt_id()); keeper != keepers_.end()) {
    keeper->second->Send(order);
  }
}

void LocalMachine::Sweep(const std::string& attempt_id) {
  LogWarning("the keeper of attempt ", attempt_id, " is gone; removing its processes");
  Retry(attempt_id, absl::ZeroDuration(),
        [this, attempt_id] { SweepRound(attempt_id, absl::ZeroDuration()); });
}

void LocalMachine::Discard(const std::string& attempt_id) { shipper_.Discard(attempt_id); }

AttemptFolder LocalMachine::FolderOf(const std::string& attempt_id) const {
  return AttemptFolder(absl::StrCat(settings_.folder, "/", attempt_id));
}

// With the host's name, since several agents may share a machine.
std::string LocalMachine::MarkOf(const std::string& attempt_id) const {
  return absl::StrCat(attempt_id, "@", settings_.host_name);
}

absl::StatusOr<v1::Account> LocalMachine::AccountFor(const std::string& user) const {
  if (!settings_.owner.empty()) {
    if (user == settings_.owner) return LookUpAccount(CurrentUserName());
    return Refused("this agent runs only the jobs of ", settings_.owner);
  }
  ASSIGN_OR_RETURN(v1::Account account, LookUpAccount(user));
  if (account.uid() == 0 && !settings_.allow_root) {
    return Refused("this agent runs root's jobs only with --allow-root");
  }
  if (geteuid() != 0 && account.uid() != geteuid()) {
    return Refused("this agent is not root, so it runs only the jobs of ", CurrentUserName());
  }
  return account;
}

absl::StatusOr<v1::Plan> LocalMachine::PlanFor(const std::string& attempt_id,
                                               const v1::Assignment& assignment) const {
  ASSIGN_OR_RETURN(const v1::Account account, AccountFor(assignment.user()));
  v1::Plan plan = MakePlan(assignment, account, absl::Now());
  ChooseInterfaces(assignment, ListInterfaces(), plan);
  AddVariable(*plan.mutable_base_env(), kMarkVariable, MarkOf(attempt_id));
  AddVariable(*plan.mutable_env(), kMarkVariable, MarkOf(attempt_id));
  plan.set_spool_limit_bytes(settings_.spool_limit_bytes);
  plan.set_owns_cgroup(settings_.in_scopes);
  // A notice of this very host's trouble must get out.
  if (assignment.spec().has_notice()) return plan;
  if (assignment.spec().launcher() != "paddle") {
    plan.set_dump_prefix(absl::StrCat(settings_.temporary_folder, "/muster-job",
                                      assignment.job_id(), "-attempt", assignment.attempt_number(),
                                      "-"));
  }
  if (!settings_.health_check.command().empty()) {
    v1::HealthCheck& check = *plan.mutable_health_check() = settings_.health_check;
    AddVariable(*check.mutable_env(), "PATH", kHostPath);
    AddVariable(*check.mutable_env(), "MUSTER_HOST", settings_.host_name);
    AddVariable(*check.mutable_env(), "MUSTER_JOB_ID", assignment.job_id());
    AddVariable(*check.mutable_env(), "MUSTER_GPU_IDS",
                absl::StrJoin(assignment.host().gpu_ids(), ","));
    AddVariable(*check.mutable_env(), kMarkVariable, MarkOf(attempt_id));
  }
  return plan;
}

// The record is not synced. Ranks start only after the controller has stored that they may, and
// from then on it takes a host's lack of the attempt for a failure.
absl::Status LocalMachine::Launch(const v1::StartRecord& record, const v1::Plan& plan) {
  const AttemptFolder folder = FolderOf(record.attempt_id());
  RETURN_IF_ERROR(MakeFolder(folder.path()));
  RETURN_IF_ERROR(Open(folder.unclaimed_mark(), O_WRONLY | O_CREAT).status());
  RETURN_IF_ERROR(ReplaceFile(folder.start_record(), record.SerializeAsString(), Sync::kNo));
  const std::string scope =
      settings_.in_scopes ? absl::StrCat("muster-job", record.job_id(), "-", RandomHex(4)) : "";
  ASSIGN_OR_RETURN(Fd process, StartKeeperProcess(settings_.keeper_program, folder, plan, scope));
  const auto child = children_.insert(children_.end(), {.process = std::move(process)});
  child->ended = std::make_unique<Event>(loop_, [this, child] {
    ReapProgram(child->process);
    children_.erase(child);
  });
  child->ended->WhenReadable(child->process.get());
  return absl::OkStatus();
}

void LocalMachine::Follow(const v1::StartRecord& record) {
  const std::string& id = record.attempt_id();
  shipper_.Add(id, record.job_id(), FolderOf(id),
               [this, id] { loop_.Post([this, id] { attempts_.OnOutputDelivered(id); }); });
  Attach(id);
}

void LocalMachine::Attach(const std::string& attempt_id) {
  absl::StatusOr<Fd> connection = ConnectToKeeper(FolderOf(attempt_id));
  if (!connection.ok()) {
    LogWarning(connection.status().message(), "; trying again");
    Retry(attempt_id, absl::Seconds(1), [this, attempt_id] { Attach(attempt_id); });
  } else if (!connection->valid()) {
    OnKeeperGone(attempt_id);
  } else {
    keepers_[attempt_id] = std::make_unique<MessageSocket>(
        loop_, *std::move(connection),
        MessageSocket::Handlers{
            .on_message = [this, attempt_id](
                              const std::string& bytes) { OnKeeperMessage(attempt_id, bytes); },
            .on_closed = [this, attempt_id] { OnKeeperGone(attempt_id); }});
  }
}

void LocalMachine::OnKeeperMessage(const std::string& attempt_id, const std::string& bytes) {
  v1::KeeperMessage message;
  if (!message.ParseFromString(bytes)) return;
  if (message.has_report()) attempts_.OnKeeperReport(attempt_id, message.report());
  if (message.has_inspection()) {
    v1::AgentMessage answer;
    *answer.mutable_inspection() = message.inspection();
    answer.mutable_inspection()->set_attempt_id(attempt_id);
    TellController(answer);
  }
  if (message.has_use()) {
    v1::AgentMessage news;
    *news.mutable_use() = message.use();
    news.mutable_use()->set_attempt_id(attempt_id);
    TellController(news);
  }
  if (message.output()) shipper_.OnOutput(attempt_id);
  if (message.has_wanted_upload()) FetchUpload(attempt_id, message.wanted_upload());
}

void LocalMachine::FetchUpload(const std::string& attempt_id, const v1::Upload& upload) {
  const auto done = [this, attempt_id](const absl::Status& status) {
    v1::Order order;
    order.set_attempt_id(attempt_id);
    order.mutable_upload_fetched()->set_error(std::string(status.message()));
    loop_.Post([this, order] { TellKeeper(order); });
  };
  fetches_.try_emplace(attempt_id, access_, attempt_id, upload, FolderOf(attempt_id).upload(),
                       done);
}

void LocalMachine::OnKeeperGone(const std::string& attempt_id) {
  keepers_.erase(attempt_id);
  fetches_.erase(attempt_id);
  shipper_.OnSpoolComplete(attempt_id);
  attempts_.OnKeeperGone(attempt_id,
                         ReadMessage<v1::AttemptReport>(FolderOf(attempt_id).final_report()));
}

void LocalMachine::SweepRound(const std::string& attempt_id, absl::Duration waited) {
  const Cgroup cgroup = Cgroup::Find(FolderOf(attempt_id));
  cgroup.Kill();
  std::vector<int32_t> marked = KillMarked(MarkOf(attempt_id));
  if (marked.empty()) marked = cgroup.Processes();
  if (marked.empty() || waited > kStuckAfter) attempts_.OnSwept(attempt_id, marked);
  if (marked.empty()) return;
  const absl::Duration delay = std::clamp(waited, absl::Milliseconds(10), absl::Seconds(5));
  Retry(attempt_id, delay, [=, this] { SweepRound(attempt_id, waited + delay); });
}

void LocalMachine::Retry(const std::string& attempt_id, absl::Duration delay,
                         EventLoop::Task task) {
  std::unique_ptr<Event>& timer = retries_[attempt_id];
  timer = std::make_unique<Event>(loop_, [this, attempt_id, task = std::move(task)] {
    retries_.erase(attempt_id);
    task();
  });
  timer->After(delay);
}

}  // namespace muster
