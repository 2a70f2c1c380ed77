#include "ctl/launchers/shell_commands.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

// Variables can refer to each other, so following them needs limits.
constexpr int kDeepest = 6;
constexpr size_t kMostBytes = size_t{4} << 20;

// Of `uv run`, `conda run` and their like.
constexpr char kRunFlagsWithValues[] =
    "-n --name -p --prefix --cwd -r --root-prefix -e --environment --manifest-path --python "
    "--extra --no-extra --group --no-group --only-group -w --with --with-editable "
    "--with-requirements --project --directory -C --package --env-file --index --index-url "
    "--extra-index-url --index-strategy --cache-dir --config-file";

using Words = std::span<const Word>;

// Returns the position after the line that ends a here-document, whose text starts at `start`.
size_t EndOfHereDocument(absl::string_view text, size_t start, absl::string_view delimiter) {
  while (start < text.size()) {
    const size_t end = std::min(text.find('\n', start), text.size());
    if (absl::StripAsciiWhitespace(text.substr(start, end - start)) == delimiter) return end;
    start = end + 1;
  }
  return absl::string_view::npos;
}

// Drops a program that only runs the rest of its line, with that program's own flags.
Words PastWrapper(Words words) {
  const std::string program = words[0].BaseName();
  const char* with_values = "-n -u --unset -C --chdir -s --signal";
  if (Lists("uv poetry pixi conda mamba micromamba", program)) {
    if (words.size() < 2 || words[1].text != "run") return words;
    with_values = kRunFlagsWithValues;
    words = words.subspan(1);
  } else if (!Lists("env nohup exec time setsid stdbuf nice timeout", program)) {
    return words;
  }
  words = words.subspan(1);
  while (!words.empty() &&
         (words[0].text.starts_with('-') || absl::ascii_isdigit(words[0].text[0]))) {
    words = words.subspan(words.size() > 1 && Lists(with_values, words[0].text) ? 2 : 1);
  }
  return words;
}

// Returns the text that a shell is given with -c, or null.
const Word* TextForShell(Words words) {
  if (!Lists("bash sh", words[0].BaseName())) return nullptr;
  bool runs_text = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& flag = words[i].text;
    if (!flag.starts_with('-')) return runs_text ? &words[i] : nullptr;
    if (flag.starts_with("--")) continue;
    runs_text |= absl::StrContains(flag, 'c');
    // As in `-euo pipefail`.
    if (flag.ends_with('o')) ++i;
  }
  return nullptr;
}

std::string JoinRaw(Words words) {
  std::string text;
  for (const Word& word : words) absl::StrAppend(&text, " ", word.raw);
  return text;
}

class Lister {
 public:
  void Read(absl::string_view text, int depth) {
    if (depth > kDeepest || !Afford(text.size())) return;
    Tokenizer tokenizer(text);
    std::vector<Word> words;
    std::optional<std::string> delimiter;
    while (const std::optional<ShellToken> token = tokenizer.Next()) {
      const std::string& raw = token->word.raw;
      if (!token->is_operator) {
        words.push_back(token->word);
      } else if (raw.find_first_of("<>") != std::string::npos) {
        if (auto found = ReadRedirection(*token, tokenizer)) delimiter = std::move(found);
      } else if (raw == "(" && !words.empty() && words.back().raw.ends_with('=')) {
        ReadArray(tokenizer, words.back());
      } else {
        if (raw == "(" && words.size() == 1) next_function_ = words[0].text;
        Add(std::exchange(words, {}), depth);
        if (raw != "\n" || !delimiter) continue;
        const size_t end = EndOfHereDocument(text, token->end, *delimiter);
        delimiter.reset();
        // With no such line, the << was a shift, as in `(( n = 1 << 4 ))`.
        if (end != absl::string_view::npos) {
          tokenizer.SkipTo(end);
        } else if (!Afford(text.size())) {
          return;
        }
      }
    }
    Add(words, depth);
  }

  std::vector<ShellCommand> Take() { return std::move(commands_); }

 private:
  bool Afford(size_t bytes) { return (bytes_ += bytes + 1) <= kMostBytes; }

  // Passes over a redirection's target, and returns the delimiter if it starts a here-document.
  static std::optional<std::string> ReadRedirection(const ShellToken& first, Tokenizer& tokenizer) {
    int arrows = first.word.raw.ends_with('<') ? 1 : 0;
    std::optional<ShellToken> token = tokenizer.Next();
    for (; token && token->word.raw == "<"; token = tokenizer.Next()) ++arrows;
    if (!token) return std::nullopt;
    if (token->is_operator) tokenizer.SkipTo(token->begin);
    if (token->word.raw == "-" && arrows == 2) token = tokenizer.Next();
    if (!token || token->is_operator || arrows != 2) return std::nullopt;
    return std::string(absl::StripPrefix(token->word.text, "-"));
  }

  static void ReadArray(Tokenizer& tokenizer, Word& assignment) {
    for (auto token = tokenizer.Next(); token && token->word.raw != ")"; token = tokenizer.Next()) {
      if (!token->is_operator) absl::StrAppend(&assignment.text, " ", token->word.raw);
    }
  }

  // Returns whether the word is one of bash's own, which another command may follow.
  bool ReadKeyword(const std::string& word) {
    if (Lists("for while until", word)) {
      ++loops_;
    } else if (word == "done") {
      loops_ = std::max(loops_ - 1, 0);
    } else if (word == "{") {
      std::string name = std::exchange(next_function_, "");
      functions_.push_back(name.empty() ? functions_.back() : name.substr(0, 100));
    } else if (word == "}") {
      if (functions_.size() > 1) functions_.pop_back();
    } else {
      return Lists("if then elif else do ! export local declare readonly", word);
    }
    return true;
  }

  void Remember(const Word& assignment) {
    const size_t equals = assignment.text.find('=');
    variables_[assignment.text.substr(0, equals)] = assignment.text.substr(equals + 1);
  }

  // Returns what was assigned to the variable, if the word is $NAME, ${NAME} or ${NAME[@]}.
  std::optional<std::string> ValueOf(const Word& word) {
    absl::string_view name = word.text;
    if (word.literal || !absl::ConsumePrefix(&name, "$")) return std::nullopt;
    name = absl::StripPrefix(name, "{");
    const auto found = variables_.find(std::string(name.substr(0, name.find_first_of("[}"))));
    if (found == variables_.end() || !Afford(found->second.size())) return std::nullopt;
    return found->second;
  }

  Words PastPrefixes(Words words) {
    while (!words.empty()) {
      if (IsAssignment(words[0])) {
        Remember(words[0]);
      } else if (words[0].raw == "function" && words.size() > 1) {
        words = words.subspan(1);
        next_function_ = words[0].text;
      } else if (!ReadKeyword(words[0].raw)) {
        const Words rest = PastWrapper(words);
        if (rest.size() == words.size()) break;
        words = rest;
        continue;
      }
      words = words.subspan(1);
    }
    return words;
  }

  void ReadSubstitution(const Word& word, int depth) {
    const size_t open = std::min(word.text.find("$("), word.text.find('`'));
    if (word.literal || open == std::string::npos) return;
    const size_t start = open + (word.text[open] == '$' ? 2 : 1);
    const size_t close = word.text.find_last_of(")`");
    Read(word.text.substr(start, close < start ? 0 : close - start), depth + 1);
  }

  void Add(Words all, int depth) {
    for (const Word& word : all) ReadSubstitution(word, depth);
    const Words words = PastPrefixes(all);
    if (words.empty()) return;
    const std::string program = words[0].BaseName();
    if (const std::optional<std::string> value = ValueOf(words[0])) {
      Read(*value + JoinRaw(words.subspan(1)), depth + 1);
    } else if (program == "eval") {
      std::string text;
      for (const Word& word : words.subspan(1)) absl::StrAppend(&text, " ", word.text);
      Read(text, depth + 1);
    } else if (const Word* inner = TextForShell(words)) {
      Read(inner->text, depth + 1);
    } else {
      ShellCommand& command =
          commands_.emplace_back(ShellCommand{.words = {words.begin(), words.end()},
                                              .in_loop = loops_ > 0,
                                              .function = functions_.back()});
      for (const Word& word : words) {
        if (auto known = ValueOf(word)) command.values.push_back(*std::move(known));
      }
    }
  }

  std::vector<ShellCommand> commands_;
  std::map<std::string, std::string> variables_;
  // The function that each open brace is part of, after a first entry for the top level.
  std::vector<std::string> functions_ = {""};
  // The function that the next open brace starts.
  std::string next_function_;
  int loops_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

std::vector<std::string> ShellCommand::Texts() const {
  std::vector<std::string> texts;
  texts.reserve(words.size() + values.size());
  for (const Word& word : words) texts.push_back(word.text);
  texts.insert(texts.end(), values.begin(), values.end());
  return texts;
}

std::vector<ShellCommand> ListShellCommands(absl::string_view script) {
  Lister lister;
  lister.Read(script, 0);
  return lister.Take();
}

}  // namespace muster
