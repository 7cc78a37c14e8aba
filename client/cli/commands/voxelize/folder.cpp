#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

#include "input/search.hpp"
#include "outcome.hpp"
#include "output_folder.hpp"
#include "pillarize/io/npz.hpp"
#include "report/console.hpp"
#include "voxelize.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;
using Status = Outcome::Status;

/// Takes one file at a time from reading to writing. Several of them overlap those stages, and each
/// keeps its file in its own core's cache.
class Converter {
 public:
  Converter(const Settings& settings, const Engine& engine, const OutputFolder& folder)
      : settings_(settings),
        folder_(folder),
        voxelize_(engine.make()),
        reading_line_(source_line(settings)) {}

  /// Throws only what would fail every other file too, such as a lost server or device.
  Outcome convert(const Conversion& conversion) {
    Outcome outcome{.input = conversion.input, .output = conversion.output};
    bool stale = false;
    try {
      const auto earlier = folder_.earlier_result(conversion, pool_);
      stale = earlier && (resolve(earlier->spec) != settings_.spec ||
                          !earlier->source.starts_with(reading_line_));
      const Input input = read_input(conversion.input, pool_);
      const std::string source = reading_line_ + source_line(input);
      stale =
          stale || (earlier && (earlier->source != source || earlier->result.stats.size() != 1));
      if (earlier && !stale) {
        outcome.record(Status::up_to_date, earlier->result, 0);
      } else {
        make_output(input, source, outcome);
      }
    } catch (const InvalidArgument& error) {
      outcome.error = error.what();
    } catch (const ResourceExhausted& error) {
      outcome.error = conversion.input.string() + ": " + error.what();
    } catch (const std::bad_alloc& error) {
      outcome.error = conversion.input.string() + ": " + message_of(error);
    }
    if (stale && outcome.status == Status::failed) {
      outcome.error += "; " + set_aside(conversion.output)
                                  .value_or("its earlier output is now " +
                                            stale_name(conversion.output).string());
    }
    return outcome;
  }

 private:
  void make_output(const Input& input, const std::string& source, Outcome& outcome) {
    const Frame frame = to_frame(input, settings_);
    const Result result = io::naming(outcome.input, [&] { return voxelize_({&frame, 1}); });
    outcome.advice = advise(settings_, frame, result.stats.front());
    try {
      io::write_result(outcome.output, result, settings_.spec, source);
      outcome.record(Status::written, result, 0);
      std::error_code error;
      fs::remove(stale_name(outcome.output), error);
    } catch (const Error& error) {
      outcome.error = outcome.input.string() + ": " + error.what();
    }
  }

  const Settings& settings_;
  const OutputFolder& folder_;
  Voxelize voxelize_;
  std::string reading_line_;
  Pool pool_{Pool::Kind::host, {}, std::size_t{64} << 20U};
};

/// Reports each outcome as it comes, from any thread, and sums them up at the end.
class Tally {
 public:
  Tally(std::size_t total, bool json) : json_(json), progress_(total) {}

  void add(const Outcome& outcome) {
    const std::string line = json_ ? outcome.json_line() : "";
    const std::lock_guard lock(mutex_);
    if (json_ || outcome.status == Status::failed) progress_.clear();
    if (outcome.status == Status::failed) print_error(outcome.error);
    if (json_) print_line(line);
    progress_.advance();

    ++files_[outcome.status];
    pillars_ += outcome.pillars;
    for (const auto& [name, count] : stats_members) stats_.*count += outcome.stats.*count;
    for (const auto& [topic, text] : outcome.advice) {
      Hint& hint = hints_[topic];
      if (hint.files++ == 0 || outcome.input < hint.first) hint = {hint.files, outcome.input, text};
    }
  }

  bool has_results() { return files_[Status::written] + files_[Status::up_to_date] > 0; }

  Exit finish(const fs::path& folder, const Engine& engine) {
    progress_.clear();
    if (!json_) {
      print_line(fmt::format("{}: {} written, {} up to date, {} failed, on {}", folder.string(),
                             grouped(files_[Status::written]), grouped(files_[Status::up_to_date]),
                             grouped(files_[Status::failed]), engine.name));
      print_line("  " + kept_in_words(stats_, pillars_));
      print_line("  " + dropped_in_words(stats_));
      for (const auto& [topic, hint] : hints_) {
        print_line(fmt::format("  hint for {}, as in {}: {}", counted(hint.files, "file"),
                               hint.first.string(), hint.text));
      }
    }
    return files_[Status::failed] == 0 ? Exit::done : Exit::failed;
  }

 private:
  struct Hint {
    std::int64_t files = 0;
    fs::path first;
    std::string text;
  };

  bool json_;
  std::mutex mutex_;
  Progress progress_;
  std::map<Status, std::int64_t> files_;
  Stats stats_;
  std::int64_t pillars_ = 0;
  std::map<std::string_view, Hint> hints_;
};

}  // namespace

Exit convert_folder(const VoxelizeOptions& options, const Settings& settings,
                    const Engine& engine) {
  const Search search = find_inputs(options.inputs);
  const auto conversions = plan_outputs(options.inputs, search.inputs, options.output);
  OutputFolder folder(options.output, settings, conversions, options.force);
  Tally tally(conversions.size(), options.json);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      Converter converter(settings, engine, folder);
      for (std::size_t i = next++; i < conversions.size(); i = next++)
        tally.add(converter.convert(conversions[i]));
    } catch (...) {
      next = conversions.size();
      throw;
    }
  };
  const std::size_t wanted =
      options.jobs > 0 ? options.jobs : std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  std::vector<std::future<void>> threads(std::min(wanted, conversions.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
  const Exit status = tally.finish(options.output, engine);
  // A run that achieved nothing, as with a mistyped path, leaves the other results as they are.
  const bool pure = !tally.has_results() || folder.account_for_others();
  return pure && search.complete ? status : Exit::failed;
}

}  // namespace pillarize::cli
