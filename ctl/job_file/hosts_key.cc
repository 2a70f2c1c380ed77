#include "ctl/job_file/hosts_key.h"

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/host_ranges.h"
#include "common/job/job_spec.h"
#include "ctl/job_file/values.h"

namespace muster {
namespace {

bool LooksLikeNumber(absl::string_view text) {
  return std::ranges::count(text, '.') < 2 &&
         text.find_first_not_of("0123456789+-. ") == absl::string_view::npos;
}

absl::Status ReadField(const std::string& key, const YamlNode& value, v1::HostRequest& host) {
  if (key == "name") {
    ASSIGN_OR_RETURN(*host.mutable_name(), ReadText(value));
  } else if (key == "ranks") {
    ASSIGN_OR_RETURN(const uint32_t ranks, ReadCount(value, 1, kMaxRanksPerHost));
    host.set_ranks(ranks);
  } else if (key == "gpus" || key == "gpu_ids") {
    if (host.has_gpus()) return Invalid("give gpus or gpu_ids, not both");
    ASSIGN_OR_RETURN(*host.mutable_gpus(), key == "gpus" ? ReadGpuCount(value) : ReadGpuIds(value));
  } else {
    return Invalid("a host's keys are name, gpus, gpu_ids and ranks");
  }
  return absl::OkStatus();
}

absl::Status ReadEntry(const YamlNode& node, v1::JobSpec& spec, size_t& gpu_ids) {
  // The name may be a range, such as gpu[1-4]. Each host in it gets a copy of this request.
  v1::HostRequest pattern;
  if (node.kind != YamlNode::Kind::kMap) {
    ASSIGN_OR_RETURN(*pattern.mutable_name(), ReadText(node));
  }
  for (const auto& [key, value] : node.entries) {
    RETURN_IF_ERROR(Annotate(ReadField(key->text, *value, pattern), Quoted(key->text)));
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHosts(pattern.name()));
  if (names.empty()) return Invalid("a host has no name");
  if (spec.hosts_size() + names.size() > kMaxHosts) {
    return Invalid("more than the limit of 16,384 hosts");
  }
  gpu_ids += names.size() * pattern.gpus().ids().ids_size();
  if (gpu_ids > kMaxYamlValues) {
    return Invalid("more than the limit of 100,000 values, with ranges expanded");
  }
  for (const std::string& name : names) {
    pattern.set_name(name);
    *spec.add_hosts() = pattern;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadHosts(const YamlNode& node, v1::JobSpec& spec) {
  if (node.kind == YamlNode::Kind::kText && LooksLikeNumber(node.text)) {
    ASSIGN_OR_RETURN(const uint32_t count, ReadCount(node, 1, kMaxHosts));
    spec.set_host_count(count);
    return absl::OkStatus();
  }
  size_t gpu_ids = 0;
  if (node.kind != YamlNode::Kind::kList) RETURN_IF_ERROR(ReadEntry(node, spec, gpu_ids));
  for (const YamlRef& item : node.items) RETURN_IF_ERROR(ReadEntry(*item, spec, gpu_ids));
  if (spec.hosts().empty()) return Invalid("the list is empty");
  return CheckHosts(spec);
}

}  // namespace muster
