#include "controller/service/credentials.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/base/times.h"
#include "common/trust/token.h"
#include "common/trust/view_key.h"

namespace muster {
namespace {

const char* Describe(Caller::Role role) {
  switch (role) {
    case Caller::JOIN:
      return "the join token";
    case Caller::HOST:
      return "a host's credential";
    case Caller::ADMIN:
      return "an admin's token";
    default:
      return "a user's token";
  }
}

}  // namespace

Credentials::Credentials(const std::vector<v1::CredentialRecord>& records) {
  for (const v1::CredentialRecord& record : records) Add(record);
}

absl::StatusOr<Caller> Credentials::Admit(const std::string& secret, Caller::Role needed,
                                          OpenCall call) {
  const std::string hash = HashSecret(secret);
  const absl::MutexLock lock(&mutex_);
  // The lookup's timing can only betray a hash, which is no help in finding its secret.
  auto found = by_hash_.find(hash);
  if (IsViewKey(secret)) {
    found = std::ranges::find_if(by_hash_, [&, now = absl::Now()](const auto& entry) {
      return IsViewKeyOf(entry.first, secret, now);
    });
    if (found == by_hash_.end()) {
      return absl::UnauthenticatedError("the key has expired, or its token has been revoked");
    }
    if (!call.only_views) return absl::PermissionDeniedError("this key may only look");
  }
  if (found == by_hash_.end()) {
    return absl::UnauthenticatedError("the token is not valid for this cluster");
  }
  auto& [caller, calls] = found->second;
  if (caller.role() != needed && (needed != Caller::USER || caller.role() != Caller::ADMIN)) {
    return absl::PermissionDeniedError(
        absl::StrCat("this needs ", Describe(needed), ", not ", Describe(caller.role())));
  }
  if (calls.size() == calls.capacity()) {
    std::erase_if(calls, [](const OpenCall& open) { return open.call.expired(); });
  }
  if (call.loop != nullptr) calls.push_back(std::move(call));
  return caller;
}

std::optional<v1::CredentialRecord> Credentials::Find(const std::string& secret_hash) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = by_hash_.find(secret_hash);
  return found == by_hash_.end() ? std::nullopt : std::optional(found->second.record);
}

std::string Credentials::HashOfHost(const std::string& name) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = hash_of_host_.find(name);
  return found == hash_of_host_.end() ? "" : found->second;
}

std::vector<v1::CredentialRecord> Credentials::CreatedTokens() const {
  std::vector<v1::CredentialRecord> tokens;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [hash, entry] : by_hash_) {
    if (entry.record.has_create_time()) tokens.push_back(entry.record);
  }
  std::ranges::sort(tokens, {}, [](const auto& token) { return FromProto(token.create_time()); });
  return tokens;
}

void Credentials::Add(const v1::CredentialRecord& record) {
  const absl::MutexLock lock(&mutex_);
  by_hash_[record.secret_hash()].record = record;
  if (record.role() == Caller::HOST) hash_of_host_[record.name()] = record.secret_hash();
}

void Credentials::Remove(const std::string& secret_hash) {
  const absl::MutexLock lock(&mutex_);
  const auto removed = by_hash_.extract(secret_hash);
  if (!removed) return;
  const auto& [record, calls] = removed.mapped();
  if (record.role() == Caller::HOST) hash_of_host_.erase(record.name());
  for (const OpenCall& open : calls) {
    open.loop->Post([weak = open.call] {
      if (const auto call = weak.lock()) {
        call->Finish(absl::UnauthenticatedError("the token has been revoked"));
      }
    });
  }
}

absl::Status CheckOwner(const Caller& caller, const v1::JobRecord& job) {
  if (MayActFor(caller, job.user())) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("job ", job.id(), " belongs to ", job.user()));
}

}  // namespace muster
