#include "record.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <tuple>
#include <utility>

#include "pillarize/io/file.hpp"
#include "pillarize/text.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

// The file is a list of strings, each ended by a zero byte, which no path holds: this signature,
// `made_with`, and then an output and its source in turn.
constexpr std::string_view signature = "pillarize output folder, version 1";

[[noreturn]] void cannot_write(const fs::path& path) {
  throw Error("cannot write " + path.string() + ": " + std::generic_category().message(errno));
}

void lock(int descriptor, int kind, const fs::path& folder) {
  // On a file system without locks, this fails for another reason, and the run goes ahead.
  if (::flock(descriptor, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error(folder.string() + ": another run of pillarize is writing to it");
  }
}

/// `made_with` and `sources`.
std::pair<std::string, std::map<std::string, std::string>> read_record(const fs::path& path) {
  const io::Bytes bytes = io::read_file(path);
  std::vector<std::string> strings;
  for (const auto part : std::views::split(bytes.text(), '\0')) {
    std::ranges::copy(part, std::back_inserter(strings.emplace_back()));
  }
  // A record that was cut short says less, and so makes a run more careful.
  if (strings.size() < 3 || strings[0] != signature) return {};
  std::map<std::string, std::string> sources;
  for (std::size_t i = 2; i + 2 < strings.size(); i += 2) sources[strings[i]] = strings[i + 1];
  return {strings[1], std::move(sources)};
}

}  // namespace

FolderRecord::FolderRecord(const fs::path& folder) : path_(folder / name) {
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    throw Error("cannot make " + folder.string() + ": " + error.message());
  }
  const int descriptor = ::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor < 0) cannot_write(path_);
  file_.reset(::fdopen(descriptor, "r+"));
  if (!file_) cannot_write(path_);
  lock(descriptor, LOCK_EX, folder);
  written_ = fs::last_write_time(path_);
  std::tie(made_with, sources) = read_record(path_);
}

std::vector<std::string> FolderRecord::outputs_of(const fs::path& folder) try {
  if (std::error_code error; !fs::is_regular_file(folder / name, error)) return {};
  std::vector<std::string> outputs;
  for (const auto& entry : read_record(folder / name).second) outputs.push_back(entry.first);
  return outputs;
} catch (const InvalidArgument&) {
  return {};
}

void FolderRecord::require_idle(const fs::path& folder) {
  const decltype(file_) file(std::fopen((folder / name).c_str(), "re"), std::fclose);
  if (file) lock(::fileno(file.get()), LOCK_SH, folder);
}

bool FolderRecord::covers(const fs::path& file) const {
  std::error_code error;
  return fs::last_write_time(file, error) <= written_ && !error;
}

void FolderRecord::save() {
  std::string text = std::string(signature) + '\0' + made_with + '\0';
  for (const auto& [output, source] : sources) text += output + '\0' + source + '\0';
  // It is rewritten in place, since the lock is on this file.
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0 || ::ftruncate(::fileno(file_.get()), 0) != 0 ||
      std::fwrite(text.data(), text.size(), 1, file_.get()) != 1 || std::fflush(file_.get()) != 0) {
    cannot_write(path_);
  }
}

}  // namespace pillarize::cli
