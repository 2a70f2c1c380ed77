// A job while its file and its launch line are being read.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/os/environment.h"
#include "proto/job.pb.h"

namespace muster {

// Holds the text of a script that the hosts cannot read for themselves.
inline constexpr char kCarriedScriptVariable[] = "MUSTER_SCRIPT";

struct JobDraft {
  // Where relative paths start.
  std::string folder;
  Environment submitter_env;
  v1::JobSpec spec;
  // The keys that the job file or --set gives.
  std::set<std::string> given_keys;
  // `launcher: single`, which the hosts know as `host` with one host and one worker.
  bool single_process = false;
  // The spec is an earlier job's, whose launch line has been read already.
  bool is_resolved = false;
  // The command runs a script file, in which there is a launcher.
  bool script_starts_launcher = false;
  // It runs one that starts no launcher, and hands its own arguments on.
  bool script_passes_arguments = false;
  bool upload = false;
  std::string upload_to = "~/muster-uploads";
  // The job's script, as a path within `workdir`, which an upload must hold even if git ignores it.
  std::string script_to_upload;
  std::vector<std::string> warnings;
};

}  // namespace muster
