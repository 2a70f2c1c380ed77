// The folder of what `ctl up` starts on one machine, and the daemons that live in it.
//
//   made-by-ctl-up   an UpRecord
//   controller/      and controller.log
//   agents/NAME/     and agents/NAME.log
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/os/environment.h"
#include "common/os/fd.h"
#include "common/trust/client_config.h"
#include "proto/records.pb.h"

namespace muster {

// It outlives this process.
struct Daemon {
  Fd process;
  // Where it sends what it would tell systemd.
  Fd notifications;
  std::string log;
};

struct AgentOptions {
  std::string name;
  Endpoint controller;
  std::string token_file;
  std::vector<std::string> more_flags;
  Environment env = CurrentEnvironment();
};

class ClusterFolder {
 public:
  // The folder must be missing or empty.
  static absl::StatusOr<ClusterFolder> Make(const std::string& path);
  // NOT_FOUND if it is missing. Refuses one that ctl did not make on this machine.
  static absl::StatusOr<ClusterFolder> Open(const std::string& path);

  const std::string& path() const { return path_; }
  std::string join_token_file() const { return path_ + "/controller/join-token"; }
  v1::UpRecord& record() { return record_; }
  absl::Status SaveRecord() const;

  // Unless it is running. Returns its admin's config once it listens, which is where it did before
  // or, the first time, at `listen`.
  absl::StatusOr<ClientConfig> StartController(const Endpoint& listen);
  // In place of one that is running, whose ranks it takes over.
  absl::StatusOr<Daemon> StartAgent(const AgentOptions& options) const;

  // Ends its daemons and any ranks.
  absl::Status Stop() const;
  // Stops it first.
  absl::Status Remove() const;

 private:
  explicit ClusterFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
  v1::UpRecord record_;
};

absl::Status AwaitConnected(const Daemon& agent);

}  // namespace muster
