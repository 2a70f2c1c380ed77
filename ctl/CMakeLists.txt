muster_library(ctl_parts
  SOURCES client.cc dry_run.cc gpu_summary.cc job_report.cc start_progress.cc
    status_view.cc submission.cc terminal.cc
    check/findings.cc check/probes.cc
    job_file/hostfile.cc job_file/hosts_key.cc job_file/job_file.cc job_file/keys.cc
    job_file/values.cc
    launchers/accelerate.cc launchers/adapter.cc launchers/deepspeed.cc launchers/key_filler.cc
    launchers/launch_line.cc launchers/launcher_flags.cc launchers/paddle.cc launchers/resolve.cc
    launchers/swift.cc launchers/torchrun.cc
    logs/line_formatter.cc logs/log_sinks.cc logs/show_logs.cc
    up/cluster_folder.cc up/joining.cc up/local_cluster.cc up/rehearsal.cc up/remote_cluster.cc
    up/slurm_hosts.cc up/ssh_hosts.cc
    upload/archive_writer.cc upload/snapshot.cc upload/upload.cc
  USES common_rpc deps::archive)

muster_program(ctl
  SOURCES main.cc commands/cancel.cc commands/check.cc commands/dashboard.cc commands/down.cc
    commands/drain.cc commands/hosts.cc commands/jobs.cc commands/join.cc commands/logs.cc commands/remove.cc
    commands/run.cc commands/signal.cc commands/stacks.cc commands/status.cc commands/submit.cc
    commands/token.cc commands/up.cc commands/wait.cc
  USES ctl_parts common_web deps::re2)
