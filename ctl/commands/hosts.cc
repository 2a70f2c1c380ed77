#include <algorithm>

#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "ctl/client/client.h"
#include "ctl/commands/commands.h"
#include "ctl/view/gpu_summary.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

std::string Remark(const v1::HostStatus& host) {
  const std::string trouble = Printable(host.device_trouble());
  std::vector<std::string> remarks = {host.reason(), trouble == host.reason() ? "" : trouble,
                                      UsedByOthers(host)};
  remarks.insert(remarks.end(), host.warnings().begin(), host.warnings().end());
  for (const uint64_t id : host.unrecorded_job_ids()) {
    remarks.push_back(
        absl::StrCat("runs job ", id, " with no record here; 'ctl cancel ", id, "' stops it"));
  }
  const std::map<std::string, std::string> labels(host.labels().begin(), host.labels().end());
  remarks.push_back(absl::StrJoin(labels, " ", absl::PairFormatter("=")));
  std::erase(remarks, "");
  return absl::StrJoin(remarks, "; ");
}

Row RowOf(const v1::HostStatus& host) {
  Style style = host.reason().empty() && host.warnings().empty() ? Style::kGreen : Style::kYellow;
  if (host.state() == v1::HostStatus::LOST) style = Style::kRed;
  const auto free = std::ranges::count_if(host.gpus(), &v1::HostStatus::Gpu::free);
  return {{host.name()},
          {.text = v1::HostStatus::State_Name(host.state()), .style = style},
          {host.address()},
          {DescribeModels(host)},
          {host.gpus().empty() ? "-" : absl::StrCat(free, "/", host.gpus_size())},
          {host.job_ids().empty() ? "-" : absl::StrJoin(host.job_ids(), ",")},
          {Remark(host)}};
}

}  // namespace

ExitStatus HostsCommand(Flags& flags, const Arguments& arguments) {
  bool json = false;
  flags.AddSwitch("--json", json, kJsonHelp);
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  ASSIGN_OR_RETURN(const v1::HostList list, client.Call(rpc::kListHosts, v1::ListHostsRequest()));
  if (json) {
    PrintJson(list);
    return 0;
  }
  std::vector<Row> rows = {
      {{"NAME"}, {"STATE"}, {"ADDRESS"}, {"GPUS"}, {"FREE"}, {"JOBS"}, {"REMARK"}}};
  for (const v1::HostStatus& host : list.hosts()) rows.push_back(RowOf(host));
  PrintTable(rows);
  if (list.hosts().empty()) Say("No host has joined yet. Start muster-agent on each.");
  return 0;
}

}  // namespace muster
