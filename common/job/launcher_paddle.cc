// `launcher: paddle`: a process for each rank, with what paddle.distributed.launch would set.
#include <string>
#include <vector>

#include "absl/strings/str_join.h"

#include "common/base/address.h"
#include "common/job/job_spec.h"
#include "common/job/launcher.h"
#include "common/os/environment.h"

namespace muster {
namespace {

// Paddle uses an endpoint only as a rank's name. Nothing binds the port, so it need not be free.
std::string PaddleEndpoint(const v1::JobHost& host, uint32_t rank) {
  constexpr uint32_t kFirstPort = 6070;
  return Endpoint{.host = host.address(), .port = static_cast<uint16_t>(kFirstPort + (rank % 8192))}
      .ToString();
}

void AddPaddleVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  AddRankVariables(assignment, launch);
  const v1::JobHost& host = assignment.host();
  std::vector<std::string> endpoints;
  for (const v1::JobHost& peer : assignment.peers()) {
    for (uint32_t i = 0; i < peer.rank_count(); ++i) {
      endpoints.push_back(PaddleEndpoint(peer, peer.first_rank() + i));
    }
  }
  Variables& env = *launch.mutable_env();
  AddVariable(env, "PADDLE_MASTER",
              absl::StrCat(assignment.master_addr(), ":", assignment.master_port()));
  AddVariable(env, "PADDLE_GLOBAL_SIZE", assignment.world_size());
  AddVariable(env, "PADDLE_TRAINERS_NUM", assignment.world_size());
  AddVariable(env, "PADDLE_LOCAL_SIZE", host.rank_count());
  AddVariable(env, "PADDLE_NNODES", assignment.host_count());
  AddVariable(env, "PADDLE_TRAINER_ENDPOINTS", absl::StrJoin(endpoints, ","));
  if (host.gpu_ids().empty()) {
    AddVariable(*launch.mutable_default_env(), "PADDLE_DISTRI_BACKEND", "gloo");
  }
  for (v1::RankPlan& rank : *launch.mutable_ranks()) {
    Variables& own = *rank.mutable_env();
    const uint32_t local = rank.rank() - host.first_rank();
    AddVariable(own, "PADDLE_GLOBAL_RANK", rank.rank());
    AddVariable(own, "PADDLE_TRAINER_ID", rank.rank());
    AddVariable(own, "PADDLE_LOCAL_RANK", local);
    AddVariable(own, "PADDLE_RANK_IN_NODE", local);
    AddVariable(own, "PADDLE_CURRENT_ENDPOINT", PaddleEndpoint(host, rank.rank()));
    if (host.gpu_ids().empty()) continue;
    // Paddle wants an index among the visible devices, not the device's own id.
    AddVariable(own,
                assignment.vendor() == v1::ASCEND ? "FLAGS_selected_npus" : "FLAGS_selected_gpus",
                GpusOfRank(host, rank.rank()).first);
  }
}

}  // namespace

constexpr Launcher kPaddleLauncher = {.name = "paddle",
                                      .add_variables = AddPaddleVariables,
                                      .needs_peers = true,
                                      .picks_gpus = true,
                                      .framework = "paddle"};

}  // namespace muster
