#include "common/input/flags.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/input/yaml.h"

namespace muster {
namespace {

std::vector<std::string> LongNames(const CLI::App& app, absl::string_view prefix) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      names.push_back(absl::StrCat(prefix, name));
    }
  }
  return names;
}

CLI::Option* AddOption(CLI::App& app, const std::string& name, const std::string& placeholder,
                       Flags::Reader read, const std::string& help) {
  CLI::callback_t callback = [name, read = std::move(read)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (const absl::Status status = read(value); !status.ok()) {
        throw CLI::ValidationError(name, std::string(status.message()));
      }
    }
    return true;
  };
  return app.add_option(name, std::move(callback), help)->type_name(placeholder);
}

absl::Status RefuseExtras(const CLI::App& app, absl::string_view explanation) {
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (!absl::StartsWith(extra, "-")) {
      return Invalid("unexpected argument ", Quoted(extra), explanation);
    }
    const std::string flag = extra.substr(0, extra.find('='));
    const std::string suggestion = DidYouMean(flag, LongNames(app, "--"));
    return Invalid("unknown flag ", Quoted(flag), suggestion.empty() ? explanation : suggestion);
  }
  return absl::OkStatus();
}

}  // namespace

Flags::Flags(const std::string& program, const std::string& summary)
    : app_(std::make_shared<CLI::App>(summary, program)) {
  app_->set_help_flag("-h,--help", "Show this help");
  app_->set_version_flag("--version",
                         absl::StrCat(program.substr(0, program.find(' ')), " ", Version()),
                         "Show the version");
  app_->allow_extras();
  app_->get_formatter()->column_width(32);
  app_->get_formatter()->label("Positionals", "Arguments");
  app_->get_formatter()->label("REQUIRED", "");
}

void Flags::AddSwitch(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag(name, target, help);
}

void Flags::Add(const std::string& name, const std::string& placeholder, Reader read,
                const std::string& help) {
  AddOption(*app_, name, placeholder, std::move(read), help);
}

void Flags::AddRepeated(const std::string& name, const std::string& placeholder, Reader read,
                        const std::string& help) {
  CLI::Option* option = AddOption(*app_, name, placeholder, std::move(read), help)->take_all();
  if (option->get_positional()) option->expected(0, -1)->allow_extra_args();
}

// Required flags are checked by this class, since CLI11 would check before the config file is read.
void Flags::Require(const std::string& name) {
  if (name.starts_with('-')) {
    required_.emplace_back(name, nullptr);
  } else {
    app_->get_option(name)->required();
  }
}

void Flags::RequireUnless(const bool& excused, const std::string& name) {
  required_.emplace_back(name, &excused);
}

void Flags::Hide(const std::string& name) { app_->get_option(name)->group(""); }

void Flags::AddConfigFile() {
  Add("--config", "FILE", Into(config_file_), "YAML file that holds flags as 'name: value'");
}

void Flags::SetFooter(const std::string& footer) { app_->footer(footer); }

bool Flags::Has(const std::string& name) const { return app_->count(name) > 0; }

std::optional<int> Flags::Parse(std::vector<std::string> arguments) {
  absl::Status status;
  try {
    std::ranges::reverse(arguments);  // As CLI11 takes them.
    app_->parse(arguments);
    status = RefuseExtras(*app_, explain_());
    if (status.ok() && !config_file_.empty()) status = ApplyConfigFile();
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::RequiredError& error) {
    status = RefuseExtras(*app_, explain_());
    status.Update(Invalid(error.what(), explain_()));
  } catch (const CLI::Error& error) {
    status = Invalid(Printable(error.what()));
  }
  for (const auto& [name, excused] : required_) {
    if (excused != nullptr && *excused) continue;
    if (!Has(name)) status.Update(Invalid(name, " is required"));
  }
  for (const auto& check : checks_) status.Update(check());
  if (status.ok()) return std::nullopt;
  std::cerr << app_->get_name() << ": " << Printable(status.message()) << "\nSee '"
            << app_->get_name() << " --help'.\n";
  return kUsageExitCode;
}

absl::Status Flags::ApplyConfigFile() {
  ASSIGN_OR_RETURN(const YamlRef root, ReadYamlMap(config_file_));
  for (const auto& [key, value] : root->entries) {
    const std::string name = absl::StrReplaceAll(key->text, {{"_", "-"}});
    CLI::Option* option = app_->get_option_no_throw("--" + name);
    if (option == nullptr || name == "config" || name == "help" || name == "version") {
      return key->Error("unknown key ", Quoted(key->text), DidYouMean(name, LongNames(*app_, "")));
    }
    if (option->count() > 0) continue;
    std::vector<std::string> values;
    if (value->kind == YamlNode::Kind::kText) values.push_back(value->text);
    for (const YamlRef& item : value->items) values.push_back(item->text);
    for (const auto& entry : value->entries) {
      values.push_back(absl::StrCat(entry.key->text, "=", entry.value->text));
    }
    if (values.empty()) return key->Error(Quoted(key->text), " needs a value");
    try {
      option->add_result(values)->run_callback();
    } catch (const CLI::Error& error) {
      return key->Error(Printable(error.what()));
    }
  }
  return absl::OkStatus();
}

}  // namespace muster
