# The decisions, with no I/O.
muster_library(blame
  SOURCES blame/finding.cc blame/frames.cc blame/hang_verdict.cc blame/last_words.cc
    blame/signatures.cc blame/stacks.cc blame/suspects.cc blame/verdict.cc
  USES common)
muster_library(cluster
  SOURCES cluster/cluster.cc cluster/cluster_hosts.cc cluster/fit.cc cluster/hang_watch.cc
    cluster/host.cc cluster/job.cc cluster/job_deadlines.cc cluster/job_status.cc cluster/layout.cc
    cluster/notice.cc cluster/placer.cc cluster/restarts.cc
  USES blame)

muster_library(controller
  SOURCES backup.cc certificates.cc first_tokens.cc settings.cc
    logs/log_file.cc logs/log_reader.cc logs/log_pruner.cc logs/log_store.cc logs/tail.cc
    monitoring/metrics.cc monitoring/use_history.cc monitoring/use_service.cc monitoring/web_service.cc
    service/agent_service.cc service/coordinator.cc service/credentials.cc service/host_service.cc
    service/job_service.cc service/log_service.cc service/clock_skew.cc service/retention.cc
    service/stack_service.cc service/token_service.cc service/upload_service.cc
    store/database.cc store/journal.cc store/schema.cc store/sqlite.cc
  USES cluster common_web deps::sqlite)

muster_program(muster-controller SOURCES main.cc USES controller)
