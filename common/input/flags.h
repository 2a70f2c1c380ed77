// Command lines. CLI11 does the work, behind this header because its own is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace muster {

// The exit status for a bad command line or job file.
inline constexpr int kUsageExitCode = 2;

// A name is "--long" or "-s,--long"; one without dashes is positional. Targets must outlive Parse.
class Flags {
 public:
  using Reader = std::function<absl::Status(const std::string&)>;

  Flags(const std::string& program, const std::string& summary);

  void AddSwitch(const std::string& name, bool& target, const std::string& help);
  // `read` gets the value. `placeholder` stands for it in the help.
  void Add(const std::string& name, const std::string& placeholder, Reader read,
           const std::string& help);
  void AddRepeated(const std::string& name, const std::string& placeholder, Reader read,
                   const std::string& help);
  void Require(const std::string& name);
  // As Require, unless `excused` is true after parsing.
  void RequireUnless(const bool& excused, const std::string& name);
  // `check` runs after parsing, for what no one flag can tell.
  void Check(std::function<absl::Status()> check) { checks_.push_back(std::move(check)); }
  void Hide(const std::string& name);
  // Adds --config, naming a YAML file whose keys stand in for flags that were not given.
  void AddConfigFile();
  void SetFooter(const std::string& footer);
  // Its words follow the error for a missing argument, or for one that fits nowhere. It runs after
  // parsing.
  void ExplainArguments(std::function<std::string()> explain) { explain_ = std::move(explain); }
  // After parsing.
  bool Has(const std::string& name) const;

  // Returns the exit status if the program is to stop here: after --help, --version or an error.
  std::optional<int> Parse(std::vector<std::string> arguments);

 private:
  absl::Status ApplyConfigFile();

  std::shared_ptr<CLI::App> app_;
  std::vector<std::pair<std::string, const bool*>> required_;
  std::vector<std::function<absl::Status()>> checks_;
  std::string config_file_;
  std::function<std::string()> explain_ = [] { return ""; };
};

inline Flags::Reader Into(std::string& target) {
  return [&target](const std::string& value) {
    target = value;
    return absl::OkStatus();
  };
}

inline Flags::Reader Into(std::vector<std::string>& target) {
  return [&target](const std::string& value) {
    target.push_back(value);
    return absl::OkStatus();
  };
}

// `parse` takes the text and returns a StatusOr.
template <typename Target, typename Parser>
Flags::Reader Into(Target& target, Parser parse) {
  return [&target, parse](const std::string& value) {
    auto parsed = parse(value);
    if (parsed.ok()) target = *parsed;
    return parsed.status();
  };
}

}  // namespace muster
