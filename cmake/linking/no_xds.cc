// gRPC's own hook for a build without xDS. With it defined here, the linker leaves out much of
// the library, which every host would hold in memory.

// NOLINTBEGIN(misc-use-internal-linkage)
namespace grpc_core {
class CoreConfiguration {
 public:
  class Builder;
};
void RegisterExtraFilters(CoreConfiguration::Builder* /*builder*/) {}
}  // namespace grpc_core
// NOLINTEND(misc-use-internal-linkage)
