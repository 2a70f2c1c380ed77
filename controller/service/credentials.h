// Who a secret belongs to, and what that allows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

#include "common/os/event_loop.h"
#include "common/rpc/stream.h"
#include "proto/records.pb.h"

namespace muster {

using Caller = v1::CredentialRecord;

// Thread-safe. It holds what the store is to hold; storing is the caller's job.
class Credentials {
 public:
  explicit Credentials(const std::vector<v1::CredentialRecord>& records);

  // A call, and the loop that it belongs to.
  struct OpenCall {
    EventLoop* loop = nullptr;
    std::weak_ptr<rpc::Call> call;
    // It changes nothing, so a view key will do.
    bool only_views = false;
  };

  // Where USER is needed, ADMIN will do. The call is ended if the credential is later removed.
  absl::StatusOr<Caller> Admit(const std::string& secret, Caller::Role needed, OpenCall call);

  std::optional<v1::CredentialRecord> Find(const std::string& secret_hash) const;
  // The hash that a host's name is bound to, or "".
  std::string HashOfHost(const std::string& name) const;

  // Those that `ctl token create` made, oldest first.
  std::vector<v1::CredentialRecord> CreatedTokens() const;

  void Add(const v1::CredentialRecord& record);
  void Remove(const std::string& secret_hash);

 private:
  struct Entry {
    v1::CredentialRecord record;
    std::vector<OpenCall> calls;
  };

  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Entry> by_hash_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, std::string> hash_of_host_ ABSL_GUARDED_BY(mutex_);
};

// OK if the caller may read and control the job.
absl::Status CheckOwner(const Caller& caller, const v1::JobRecord& job);

inline bool MayActFor(const Caller& caller, const std::string& user) {
  return caller.role() == Caller::ADMIN || caller.name() == user;
}

}  // namespace muster
