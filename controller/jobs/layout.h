// Numbers a placed job's ranks, and works out where its hosts reach each other.
#pragma once

#include <vector>

#include "controller/hosts/host.h"
#include "proto/records.pb.h"

namespace muster {

// Returns an attempt with its assignments and master address. `placed` is by machine rank.
v1::AttemptRecord LayOut(const v1::JobSpec& spec, std::vector<v1::JobHost> placed,
                         const Hosts& hosts);

// What one host needs to know of the job's latest attempt.
v1::Assignment AssignmentFor(const v1::JobRecord& job, int machine_rank);

uint32_t WorldSize(const v1::AttemptRecord& attempt);

// Whether every rank in the inspection is that host's own.
bool SpeaksOnlyOf(const v1::JobHost& host, const v1::Inspection& inspection);

}  // namespace muster
