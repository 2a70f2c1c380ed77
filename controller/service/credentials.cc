#include "controller/service/credentials.h"

#include "absl/strings/str_cat.h"

#include "common/token.h"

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

absl::StatusOr<Caller> Credentials::Authenticate(const std::string& secret,
                                                 Caller::Role needed) const {
  // The lookup's timing can only betray a hash, which is no help in finding its secret.
  std::optional<Caller> caller = Find(HashSecret(secret));
  if (!caller) return absl::UnauthenticatedError("the token is not valid for this cluster");
  if (caller->role() != needed && (needed != Caller::USER || caller->role() != Caller::ADMIN)) {
    return absl::PermissionDeniedError(
        absl::StrCat("this needs ", Describe(needed), ", not ", Describe(caller->role())));
  }
  return *std::move(caller);
}

std::optional<v1::CredentialRecord> Credentials::Find(const std::string& secret_hash) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = by_hash_.find(secret_hash);
  return found == by_hash_.end() ? std::nullopt : std::optional(found->second);
}

std::string Credentials::HashOfHost(const std::string& name) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = hash_of_host_.find(name);
  return found == hash_of_host_.end() ? "" : found->second;
}

void Credentials::Add(const v1::CredentialRecord& record) {
  const absl::MutexLock lock(&mutex_);
  by_hash_[record.secret_hash()] = record;
  if (record.role() == Caller::HOST) hash_of_host_[record.name()] = record.secret_hash();
}

void Credentials::Remove(const std::string& secret_hash) {
  const absl::MutexLock lock(&mutex_);
  const auto removed = by_hash_.extract(secret_hash);
  if (removed && removed.mapped().role() == Caller::HOST)
    hash_of_host_.erase(removed.mapped().name());
}

absl::Status CheckOwner(const Caller& caller, const v1::JobRecord& job) {
  if (caller.role() == Caller::ADMIN || caller.name() == job.user()) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("job ", job.id(), " belongs to ", job.user()));
}

}  // namespace muster
