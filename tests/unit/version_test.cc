#include "common/base/version.h"

#include "tests/unit/support.h"

namespace muster {
namespace {

TEST(VersionTest, OnlyNeighbouringReleasesWorkTogether) {
  EXPECT_TRUE(WorkTogether(Version(), Version()));
  EXPECT_TRUE(WorkTogether("0.10.3", "0.9.7"));
  EXPECT_TRUE(WorkTogether("0.9.0", "1.0.2"));
  EXPECT_FALSE(WorkTogether("0.9.0", "1.1.0"));
  EXPECT_FALSE(WorkTogether("1.4.0", "1.2.9"));
  EXPECT_FALSE(WorkTogether("", "0.1.0"));
}

}  // namespace
}  // namespace muster
