#include "tests/fuzz/targets.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

TEST(FuzzCorpusTest, NoKnownInputBreaksItsParser) {
  for (const FuzzTarget& target : FuzzTargets()) {
    const std::string folder = std::string(MUSTER_SOURCE "/tests/fuzz/corpus/") + target.name + "/";
    const std::vector<std::string> names = ListFolder(folder).value();
    EXPECT_FALSE(names.empty()) << folder;
    for (const std::string& name : names) target.run(ReadFile(folder + name).value());
  }
}

}  // namespace
}  // namespace muster
