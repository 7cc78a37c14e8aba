#include "server/options.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "pillarize/error.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/io/weights.hpp"
#include "pillarize/outline.hpp"
#include "server/config.hpp"
#include "server/log.hpp"
#include "transport/pem.hpp"

namespace pillarize::server {
namespace {

/// Options as they were typed, before they are converted into a Config.
struct RawOptions {
  std::string device = "auto";
  std::vector<std::string> models;
  std::vector<std::string> encoders;
  std::string loader_steps;
  std::string cert;
  std::string key;
  std::string client_ca;
  std::string socket_access = "owner";
  int drain_seconds = static_cast<int>(Config{}.drain_timeout.count());
  std::string log_level = "info";
  std::string log_format = "text";
};

const std::map<std::string, unsigned> socket_modes{{"owner", 0600}, {"group", 0660}, {"all", 0666}};
const std::map<std::string, log::Level> log_levels{
    {"trace", log::Level::trace}, {"debug", log::Level::debug}, {"info", log::Level::info},
    {"warn", log::Level::warn},   {"error", log::Level::error}, {"off", log::Level::off}};

std::string variable_of(const std::string& flag) {
  std::string name = "PILLARIZE_" + flag;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) {
    return static_cast<char>(letter == '-' ? '_' : std::toupper(letter));
  });
  return name;
}

/// CLI11 would let a file overrule the environment.
class FileBelowEnvironment : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::vector<CLI::ConfigItem> found = CLI::ConfigTOML::from_config(input);
    std::erase_if(found, [](const CLI::ConfigItem& item) {
      const char* value = std::getenv(variable_of(item.name).c_str());
      return value != nullptr && *value != '\0';
    });
    return found;
  }
};

void add_options(CLI::App& app, Config& config, RawOptions& raw) {
  app.option_defaults()->always_capture_default()->group("Serving");
  app.add_option("--listen", config.listen, "HOST:PORT, :PORT or unix:PATH; may be repeated")
      ->delimiter(',');
  app.add_option("--device", raw.device, "auto, cpu, cuda or cuda:N");
  app.add_option("--workers", config.workers, "Requests worked on at once; 0 suits the device")
      ->check(CLI::Range(0, 1024));
  app.add_option(
         "--pollers", config.pollers,
         "Shared-memory connections that may poll for a request that is due; -1 suits the cores")
      ->check(CLI::Range(-1, 1024));
  app.add_option("--model", raw.models, "NAME=FILE: a spec file or training config to offer")
      ->delimiter(',');
  app.add_option("--encoder", raw.encoders,
                 "NAME=FILE: ONNX or safetensors weights for that --model")
      ->delimiter(',');
  app.add_option("--loader-steps", raw.loader_steps,
                 "apply or done: for the steps of the models' configs that change values");
  app.add_option("--drain-seconds", raw.drain_seconds, "How long a stop waits for requests")
      ->check(CLI::Range(0, 86400));
  app.add_option("--max-connection-seconds", config.max_connection_seconds,
                 "Have clients reconnect this often, and so find new replicas; 0 is never")
      ->check(CLI::Range(0, 86400));

  app.option_defaults()->group("Security");
  app.add_option("--tls-cert", raw.cert, "PEM certificate chain, for TCP addresses");
  app.add_option("--tls-key", raw.key, "Its PEM private key");
  app.add_option("--tls-client-ca", raw.client_ca, "Admit only clients that this PEM CA signed");
  app.add_flag("--allow-plaintext", config.allow_plaintext, "Serve other hosts without TLS");
  app.add_option("--socket-access", raw.socket_access, "Who may use a Unix socket")
      ->check(CLI::IsMember(socket_modes));

  app.option_defaults()->group("Monitoring");
  app.add_option("--metrics", config.metrics, "HOST:PORT for Prometheus's /metrics");
  app.add_flag("--allow-public-metrics", config.allow_public_metrics,
               "Serve metrics, which are plain HTTP, to other hosts");
  app.add_option("--log-level", raw.log_level)->check(CLI::IsMember(log_levels));
  app.add_option("--log-format", raw.log_format)->check(CLI::IsMember({"text", "json"}));

  app.option_defaults()->group("Limits");
  for (const LimitKey& key : limit_keys) {
    CLI::Option* option = app.add_option("--" + std::string(key.name), config.limits.*key.member,
                                         std::string(key.help));
    option->check(CLI::Range(std::int64_t{1}, key.ceiling).description(""));
    if (key.name.ends_with("bytes")) {
      option->transform(CLI::AsSizeValue(true).description(""))->type_name("SIZE");
    }
  }
  for (CLI::Option* option : app.get_options()) {
    if (option != app.get_help_ptr()) option->envname(variable_of(option->get_lnames().at(0)));
  }

  app.option_defaults()->group("Options");
  const char* file = std::getenv(variable_of("config").c_str());
  const std::string path = file != nullptr ? file : "";
  app.set_config("--config", path, "A TOML file of these options (Env:PILLARIZE_CONFIG)",
                 !path.empty());
  app.config_formatter(std::make_shared<FileBelowEnvironment>());
  app.allow_config_extras(CLI::config_extras_mode::error);
  app.set_version_flag("--version", PILLARIZE_SERVER_VERSION);
  app.footer("A SIZE may have a unit, as in 512MiB or 2GB.");
}

std::pair<std::string, std::string> name_and_file(const std::string& flag,
                                                  const std::string& entry) {
  const std::size_t equals = entry.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw InvalidArgument(flag + " takes NAME=FILE, not '" + entry + "'");
  }
  return {entry.substr(0, equals), entry.substr(equals + 1)};
}

void add_model(const std::string& entry, const io::ConfigOptions& options, Config& config) {
  const auto [name, path] = name_and_file("--model", entry);
  if (config.models.contains(name) || std::ranges::count(preset_names(), name) > 0) {
    throw InvalidArgument("--model " + name + ": a preset or another model has that name");
  }
  const io::Config file = io::load_config(path, options);
  try {
    resolve(file.spec);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument("--model " + entry + ": " + error.what());
  }
  for (const std::string& note : file.notes) log::warn("model " + name + ": " + note);
  config.models[name] = file.spec;
}

void add_encoder(const std::string& entry, Config& config) {
  const auto [name, path] = name_and_file("--encoder", entry);
  try {
    if (!config.models.contains(name)) throw InvalidArgument("no --model has that name");
    if (config.encoders.contains(name)) throw InvalidArgument("that model has an encoder already");
    const Encoder& encoder = config.encoders.emplace(name, io::load_encoder(path)).first->second;
    Spec& spec = config.models[name] = for_encoder(config.models[name]);
    outputs_of(resolve(spec), {encoder});
  } catch (const InvalidArgument& error) {
    throw InvalidArgument("--encoder " + name + ": " + error.what());
  }
}

}  // namespace

std::variant<Config, int> read_options(int argc, const char* const* argv) {
  Config config = defaults_within("/sys/fs/cgroup");
  RawOptions raw;
  CLI::App app("Turns LiDAR points into pillar tensors, over gRPC.", "pillarize-server");
  add_options(app, config, raw);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  log::configure(log_levels.at(raw.log_level), raw.log_format == "json");
  const io::ConfigOptions reading{.loader_steps = io::parse_loader_steps(raw.loader_steps)};
  for (const std::string& entry : raw.models) add_model(entry, reading, config);
  for (const std::string& entry : raw.encoders) add_encoder(entry, config);
  config.tls = {transport::read_pem(raw.cert), transport::read_pem(raw.key),
                transport::read_pem(raw.client_ca)};
  config.socket_mode = socket_modes.at(raw.socket_access);
  config.drain_timeout = std::chrono::seconds(raw.drain_seconds);
  config.device = Device::parse(raw.device);
  if (raw.device == "auto" && !config.device.is_cuda()) {
    log::info("no GPU can be used, so --device auto has chosen the CPU");
  }
  return config;
}

}  // namespace pillarize::server
