#include "controller/service/token_service.h"

#include "common/base/logging.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/account.h"
#include "common/trust/token.h"
#include "common/trust/view_key.h"

namespace muster {
namespace {

v1::TokenInfo Describe(const v1::CredentialRecord& record) {
  v1::TokenInfo token;
  token.set_id(record.secret_hash().substr(0, kTokenIdDigits));
  token.set_user(record.name());
  token.set_admin(record.role() == Caller::ADMIN);
  *token.mutable_create_time() = record.create_time();
  return token;
}

void Create(Coordinator& coordinator, Credentials& credentials, const Caller& caller,
            const rpc::Stream<v1::CreateTokenRequest, v1::CreateTokenReply>& call,
            const v1::CreateTokenRequest& request) {
  if (const absl::Status named = CheckUserName(request.user()); !named.ok()) {
    call.Finish(named);
    return;
  }
  v1::CreateTokenReply reply;
  reply.set_secret(NewSecret());
  v1::CredentialRecord record;
  record.set_secret_hash(HashSecret(reply.secret()));
  record.set_role(request.admin() ? Caller::ADMIN : Caller::USER);
  record.set_name(request.user());
  *record.mutable_create_time() = ToProto(absl::Now());
  *reply.mutable_token() = Describe(record);
  LogInfo(caller.name(), " made the token ", reply.token().id(), " for ", request.user());
  credentials.Add(record);
  const auto withdraw = [&, call, hash = record.secret_hash()](const absl::Status& status) {
    credentials.Remove(hash);
    coordinator.Commit({.credentials = {{hash, std::nullopt}}}, {.on_stored = [] {}});
    call.Finish(Annotate(status, "cannot store the token"));
  };
  coordinator.Commit({.credentials = {{record.secret_hash(), record}}},
                     {.on_stored = [call, reply] { call.Reply(reply); }, .on_trouble = withdraw});
}

void Revoke(Coordinator& coordinator, Credentials& credentials, const Caller& caller,
            const rpc::Stream<v1::RevokeTokensRequest, v1::TokenList>& call,
            const v1::RevokeTokensRequest& request) {
  v1::TokenList revoked;
  Changes changes;
  for (const v1::CredentialRecord& record : credentials.CreatedTokens()) {
    const v1::TokenInfo token = Describe(record);
    if (token.id() != request.id() && token.user() != request.user()) continue;
    LogInfo(caller.name(), " revoked the token ", token.id(), " of ", token.user());
    *revoked.add_tokens() = token;
    changes.credentials[record.secret_hash()] = std::nullopt;
    credentials.Remove(record.secret_hash());
  }
  if (changes.empty()) {
    call.Finish(absl::NotFoundError(absl::StrCat(
        "there is no token ", request.has_user() ? "of " : "",
        Quoted(request.has_user() ? request.user() : request.id()), "; see 'ctl token list'")));
    return;
  }
  const auto warn = [call](const absl::Status& status) {
    call.Finish(Annotate(status, "revoked, but a restart undoes that until it can be stored"));
  };
  coordinator.Commit(std::move(changes),
                     {.on_stored = [call, revoked] { call.Reply(revoked); }, .on_trouble = warn});
}

}  // namespace

void RouteTokenService(const Gate& gate, EventLoop& loop, Coordinator& coordinator,
                       Credentials& credentials) {
  gate.Route(rpc::kCreateToken, Caller::ADMIN, loop,
             std::bind_front(Create, std::ref(coordinator), std::ref(credentials)));
  gate.Route(rpc::kRevokeTokens, Caller::ADMIN, loop,
             std::bind_front(Revoke, std::ref(coordinator), std::ref(credentials)));
  gate.Route(rpc::kListTokens, Caller::ADMIN, loop,
             [&](const Caller&, const auto& call, const v1::ListTokensRequest&) {
               v1::TokenList list;
               for (const auto& record : credentials.CreatedTokens()) {
                 *list.add_tokens() = Describe(record);
               }
               call.Reply(list);
             });
}

}  // namespace muster
