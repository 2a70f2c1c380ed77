#include "agent/keeper/stand_ins/scontrol.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/host_ranges.h"
#include "common/os/fd.h"
#include "common/os/files.h"

namespace muster {
namespace {

absl::Status Unsupported(const std::string& what) {
  return Invalid("Muster's scontrol does not support ", Quoted(what),
                 "; it has show hostnames, hostlist, hostlistsorted, job and node");
}

absl::StatusOr<Words> ListedHosts(const JobView& job, const std::string& list) {
  if (list.empty()) return job.HostNames();
  if (!list.starts_with('/')) return ExpandHosts(list);
  ASSIGN_OR_RETURN(const std::string text, ReadFile(list));
  return ExpandHosts(text);
}

absl::StatusOr<std::string> ShowJob(const JobView& job, const std::string& id,
                                    absl::string_view line_break) {
  const std::string own_id = job.Variable("MUSTER_JOB_ID");
  if (!id.empty() && id != own_id) {
    return Invalid("Muster's scontrol shows only this job, ", own_id, ", and not ", Quoted(id));
  }
  const Words lines = {
      absl::StrCat("JobId=", own_id, " JobName=", job.Variable("SLURM_JOB_NAME")),
      absl::StrCat("UserId=", job.Variable("USER"), "(", getuid(), ")"),
      "JobState=RUNNING",
      "NodeList=" + CompressHosts(job.HostNames()),
      "BatchHost=" + job.hosts[0].name,
      absl::StrCat("NumNodes=", job.hosts.size()),
      "WorkDir=" + job.Variable("SLURM_SUBMIT_DIR"),
  };
  return absl::StrJoin(lines, line_break) + "\n";
}

absl::StatusOr<std::string> ShowNodes(const JobView& job, const Words& names,
                                      absl::string_view line_break) {
  std::string text;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const uint32_t rank, job.Require(name));
    const JobView::Host& host = job.hosts[rank];
    absl::StrAppend(&text, "NodeName=", host.name, line_break, "NodeAddr=", host.address,
                    " NodeHostName=", host.name, line_break, "State=ALLOCATED\n");
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> AnswerScontrol(const JobView& job, const Words& arguments) {
  Words words;
  absl::string_view line_break = "\n   ";
  for (const std::string& word : arguments) {
    if (word == "-o" || word == "--oneliner") {
      line_break = " ";
    } else if (!word.starts_with('-')) {
      words.push_back(word);
    } else if (word != "-d" && word != "-dd" && word != "--details") {
      return Unsupported(word);
    }
  }
  if (words.size() < 2 || absl::AsciiStrToLower(words[0]) != "show") {
    return Unsupported(words.empty() ? "" : words[0]);
  }
  // The subject may also follow an equals sign, as in `show job=7`.
  if (const size_t equals = words[1].find('='); equals != std::string::npos) {
    words.push_back(words[1].substr(equals + 1));
    words[1].resize(equals);
  }
  const std::string entity = absl::AsciiStrToLower(words[1]);
  const std::string subject = absl::StrJoin(words.begin() + 2, words.end(), ",");
  if (entity == "job" || entity == "jobs" || entity == "jobid") {
    return ShowJob(job, subject, line_break);
  }
  const bool names = entity == "hostnames" || entity == "hostname";
  const bool nodes = entity == "nodes" || entity == "node";
  const bool sorted = entity == "hostlistsorted";
  if (!names && !nodes && !sorted && entity != "hostlist") return Unsupported("show " + words[1]);

  ASSIGN_OR_RETURN(Words hosts, ListedHosts(job, subject));
  if (names) return absl::StrJoin(hosts, "\n") + "\n";
  if (nodes) return ShowNodes(job, hosts, line_break);
  if (sorted) {
    std::ranges::sort(hosts, {}, [](const std::string& name) {
      return std::tuple(name.substr(0, name.find_last_not_of("0123456789") + 1), name.size(), name);
    });
  }
  return CompressHosts(hosts) + "\n";
}

absl::StatusOr<int> Scontrol(const JobView& job, const Words& arguments) {
  ASSIGN_OR_RETURN(const std::string answer, AnswerScontrol(job, arguments));
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, answer));
  return 0;
}

}  // namespace muster
