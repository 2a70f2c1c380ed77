#include "ctl/view/gpu_summary.h"

#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "common/base/text.h"

namespace muster {

std::string DescribeModels(const v1::HostStatus& host) {
  std::map<std::string, int> counts;
  for (const v1::HostStatus::Gpu& gpu : host.gpus()) ++counts[gpu.model()];
  if (counts.empty()) return "none";
  return absl::StrJoin(counts, ", ", [](std::string* text, const auto& entry) {
    absl::StrAppend(text, entry.second, entry.first.empty() ? " declared" : " x ",
                    Printable(entry.first));
  });
}

std::string UsedByOthers(const v1::HostStatus& host) {
  std::vector<std::string> ids;
  for (const v1::HostStatus::Gpu& gpu : host.gpus()) {
    if (gpu.used_by_other()) ids.push_back(gpu.id());
  }
  if (ids.empty()) return "";
  return absl::StrCat(ids.size() == 1 ? "GPU " : "GPUs ", absl::StrJoin(ids, ","),
                      ids.size() == 1 ? " is" : " are", " in use outside Muster");
}

}  // namespace muster
