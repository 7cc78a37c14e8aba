#include <CLI/CLI.hpp>
#include <algorithm>

#include "options.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"

namespace pillarize::cli {
namespace {

std::string flag_for(std::string name) {
  std::ranges::replace(name, '_', '-');
  return "--" + name;
}

std::string value_name(SpecKey::Form form) {
  using Form = SpecKey::Form;
  return form == Form::number    ? "NUMBER"
         : form == Form::numbers ? "NUMBER,..."
         : form == Form::names   ? "NAME,..."
         : form == Form::values  ? "FIELD=NUMBER,..."
                                 : "NAME";
}

CLI::Option* add_path(CLI::App& app, const std::string& name, std::filesystem::path& path,
                      const std::string& help) {
  return app
      .add_option_function<std::string>(
          name, [&](const std::string& text) { path = text; }, help)
      ->type_name("PATH");
}

template <typename Options>
void add_output(CLI::App& app, Options& options, const std::string& help) {
  add_path(app, "-o,--output", options.output, help)->required();
  app.add_flag("--force", options.force, "Replace files that are not this command's own");
}

void add_inputs(CLI::App& app, Paths& inputs, const std::string& help) {
  app.add_option_function<std::vector<std::string>>(
         "inputs", [&](const auto& texts) { inputs.assign(texts.begin(), texts.end()); }, help)
      ->type_name("PATH")
      ->required();
}

void add_spec(CLI::App& app, SpecOptions& options, const std::string& config_names = "--config") {
  const std::string group = "Spec (a preset or a config, which the other keys override)";
  auto* config = add_path(app, config_names, options.config,
                          "A spec file, or a config of OpenPCDet, OpenCOOD or Autoware")
                     ->group(group);
  app.add_flag("--train", options.train, "Take the config's training caps, not its test-time ones")
      ->needs(config)
      ->group(group);
  app.add_option("--loader-steps", options.loader_steps,
                 "Whether to do the config's steps that change values, or they are done already")
      ->type_name("apply|done")
      ->needs(config)
      ->group(group);
  for (const SpecKey& key : spec_keys()) {
    const std::string name(key.name);
    const std::string help(key.help);
    const auto set = [&spec = options.keys, name](const std::string& text) {
      as_usage([&] { set_key(spec, name, text); });
    };
    if (key.form == SpecKey::Form::flag) {
      app.add_flag_function(
             flag_for(name) + ",!" + flag_for("no_" + name),
             [set](std::int64_t sum) { set(sum > 0 ? "true" : "false"); }, help)
          ->take_last()
          ->group(group);
      continue;
    }
    auto* option = app.add_option_function<std::string>(flag_for(name), set, help);
    option->type_name(value_name(key.form))->group(group);
    if (name == "preset") {
      option->description(help + ": " + join(preset_names()))->excludes(config);
    }
  }
}

void add_spec_and_reading(CLI::App& app, SpecOptions& options) {
  const std::string group = "Reading";
  app.add_option("--columns", options.columns, "The names of the files' columns, in order")
      ->type_name("NAME,...")
      ->group(group);
  app.add_option("--transform", options.transform,
                 "A 3 x 4 or 4 x 4 matrix for every cloud, by rows")
      ->type_name("NUMBER,...")
      ->group(group);
  app.add_option("--origin", options.origin,
                 "The map position to take as 0,0,0, after any transform")
      ->type_name("X,Y,Z")
      ->group(group);
  add_spec(app, options);
}

/// Returns --server, which the other flags need unless it has a default.
CLI::Option* add_server(CLI::App& app, ServerOptions& options,
                        const std::string& names = "--server") {
  const std::string group = "Server";
  auto* server =
      app.add_option(names, options.address, "A pillarize-server: HOST:PORT or unix:PATH")
          ->type_name("ADDRESS")
          ->default_str(options.address)
          ->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; })
          ->group(group);
  const std::array flags{
      app.add_option("--timeout", options.timeout_s, "The longest that a call may take")
          ->check(CLI::Range(0.001, 1e6).description(""))
          ->type_name("SECONDS")
          ->capture_default_str(),
      app.add_flag("--tls", options.tls, "Use TLS; each flag below implies it"),
      add_path(app, "--tls-ca", options.ca, "The server's authority, if not one of the system's"),
      add_path(app, "--tls-cert", options.cert, "This client's certificate, for mutual TLS"),
      add_path(app, "--tls-key", options.key, "Its private key"),
      app.add_option("--tls-server-name", options.server_name,
                     "The name in the server's certificate, if not the address's")
          ->type_name("NAME")};
  for (CLI::Option* flag : flags) {
    flag->group(group);
    if (options.address.empty()) flag->needs(server);
  }
  app.get_option("--tls-cert")->needs("--tls-key");
  app.get_option("--tls-key")->needs("--tls-cert");
  return server;
}

void add_encoder(CLI::App& app, EncoderOptions& options) {
  auto* file =
      add_path(app, "--encoder", options.file,
               "Trained weights, .onnx or .safetensors: store features in place of voxels");
  auto* canvas = app.add_flag("--canvas", options.canvas, "Also store the dense canvas");
  for (CLI::Option* flag :
       {file, canvas,
        app.add_flag("--channels-last", options.channels_last, "As [frames, ny, nx, C]")
            ->needs(canvas),
        app.add_option("--encoder-epsilon", options.epsilon, "Of a .safetensors file's BatchNorms")
            ->capture_default_str()
            ->needs(file),
        app.add_option_function<std::string>(
               "--encoder-prefix", [&](const std::string& text) { options.prefix = text; },
               "What its names start with, in a file of several encoders")
            ->needs(file)}) {
    flag->group("Encoder");
  }
}

const std::string cloud_help = "A .bin, .npy, .pcd, .ply, .csv, .txt, .xyz or .frame.yaml";

void define(CLI::App& app, VoxelizeOptions& options) {
  app.footer(
      "Examples:\n"
      "  pillarize voxelize scan.bin --preset kitti --layout openpcdet -o scan.npz\n"
      "  pillarize voxelize velodyne/ --config pointpillar.yaml -o pillars/\n"
      "  pillarize voxelize scan.pcd --preset autoware --server 127.0.0.1:50051 -o scan.npz");
  add_inputs(app, options.inputs, cloud_help + ", or a folder of them");
  add_output(app, options, "OUT.npz for one batch, or DIR/ for a file each");
  auto* device = app.add_option("--device", options.device, "cpu, cuda, cuda:N or auto")
                     ->type_name("NAME")
                     ->capture_default_str();
  app.add_option("-j,--jobs", options.jobs, "Files to work on at once; by default 2 to 8, by cores")
      ->check(CLI::Range(1, 256).description(""));
  app.add_flag("--json", options.json, "Print a line of JSON for each file");
  add_spec_and_reading(app, options.spec);
  auto* server = add_server(app, options.server)->excludes(device);
  app.add_option("--model", options.server.model,
                 "One of the server's models, with its spec and any encoder")
      ->type_name("NAME")
      ->needs(server)
      ->excludes("--config")
      ->excludes("--preset")
      ->group("Server");
  add_encoder(app, options.encoder);
}

void define(CLI::App& app, SampleOptions& options) {
  app.footer("Example:\n  pillarize sample -o street.bin --seed 7");
  add_output(app, options, "A .bin or .npy of x, y, z, intensity");
  app.add_option("--seed", options.scene.seed, "Which street")->capture_default_str();
  app.add_option("--points", options.scene.points, "How many points")
      ->check(CLI::Range(1, 100'000'000).description(""))
      ->capture_default_str();
}

void define(CLI::App& app, InspectOptions& options) {
  app.footer("Example:\n  pillarize inspect scan.pcd --preset autoware");
  add_inputs(app, options.inputs, cloud_help + ", a folder of them, or a stored .npz");
  app.add_flag("--json", options.json, "Print a line of JSON for each file");
  add_spec_and_reading(app, options.spec);
}

void define(CLI::App& app, ExplainOptions& options) {
  app.footer(
      "Examples:\n"
      "  pillarize explain --preset kitti --point 12.48,-10.629,0\n"
      "  pillarize explain --preset kitti scan.bin");
  auto* input = add_path(app, "input", options.input, cloud_help);
  app.add_option("--point", options.point, "One point; z, or y and z, may be left out")
      ->type_name("X,Y,Z")
      ->excludes(input);
  app.add_flag("--json", options.json, "Print JSON");
  add_spec_and_reading(app, options.spec);
}

void define(CLI::App& app, ViewOptions& options) {
  app.footer("Example:\n  pillarize view scan.bin --preset kitti -o scan.png");
  add_path(app, "input", options.input, cloud_help)->required();
  add_output(app, options, "A .png");
  app.add_option("--size", options.size, "About how many pixels the grid's longer side takes")
      ->check(CLI::Range(200, 8000).description(""))
      ->capture_default_str();
  add_spec_and_reading(app, options.spec);
}

void define(CLI::App& app, CompareOptions& options) {
  app.footer(
      "Examples:\n"
      "  pillarize compare ours.npz training.npz --tolerance 2e-5\n"
      "  pillarize compare ours.npz --voxels features.npy --coords coors.npy --any-order");
  add_path(app, "ours", options.ours, "An .npz from pillarize voxelize")->required();
  add_path(app, "reference", options.reference, "An .npz, or a folder of .npy files");
  for (const std::string name : {"voxels", "features", "coords", "num_points"}) {
    app.add_option_function<std::string>(
           flag_for(name),
           [&options, name](const std::string& text) { options.tensors[name] = text; },
           "The reference's own name for " + name + ", or an .npy")
        ->type_name("NAME|PATH");
  }
  app.add_option("--coords-order", options.coords_order,
                 "Of the reference's coords, after any frame")
      ->check(CLI::IsMember({"zyx", "xyz"}))
      ->capture_default_str();
  app.add_option("--tolerance", options.tolerance, "The largest absolute difference to accept")
      ->check(CLI::NonNegativeNumber.description(""))
      ->capture_default_str();
  app.add_flag("--any-order", options.any_order,
               "Let pillars and their points come in any order, and caps keep other ones");
  app.add_flag("--json", options.json, "Print JSON");
}

void define(CLI::App& app, SpecOptions& options) {
  app.footer("Example:\n  pillarize config --config pointpillar.yaml > spec.yaml");
  add_spec(app, options, "file,--config");
}

void define(CLI::App& app, ServerOptions& options) {
  app.footer("Example:\n  pillarize health --server lidar-host:50051 --tls-ca ca.pem");
  options = {.address = "127.0.0.1:50051", .timeout_s = 5};
  add_server(app, options, "address,--server");
}

void define(CLI::App& app, DemoOptions& options) {
  app.footer("Example:\n  pillarize demo -o first-try");
  add_path(app, "-o,--output", options.output, "A folder for the scan, its tensors and its picture")
      ->default_str(options.output);
}

template <typename Options>
void add_command(CLI::App& app, const std::string& name, const std::string& description,
                 Exit (*run)(const Options&), Exit& status) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, description);
  // Defining the flags of every command would take a quarter of a short run.
  command->preparse_callback([command, options](std::size_t) { define(*command, *options); });
  command->final_callback([options, run, &status] { status = run(*options); });
}

/// What was not understood, and what would have been.
std::string choices(const CLI::App& app, const CLI::ParseError& error) {
  const auto chosen = app.get_subcommands();
  const auto extras = app.remaining(true);
  std::vector<std::string> names;
  if (chosen.empty()) {
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    return (extras.empty() ? "name a command" : "'" + extras[0] + "' is not a command") +
           "; the commands are " + join(names) + " (see pillarize --help)";
  }
  const CLI::App* command = chosen[0];
  const std::string help = " (see pillarize " + command->get_name() + " --help)";
  if (extras.empty()) return error.what() + help;
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return command->get_name() + " does not take '" + extras[0] + "'; its flags are " + join(names) +
         help;
}

}  // namespace

Exit run(int argc, const char* const* argv) {
  CLI::App app("Exact pillar tensors from LiDAR point clouds.", "pillarize");
  app.set_version_flag("--version", "pillarize " PILLARIZE_CLI_VERSION);
  app.get_formatter()->column_width(34);
  app.require_subcommand(1);
  Exit status = Exit::done;
  add_command(app, "voxelize", "Turn point clouds into pillar tensors, stored as .npz",
              run_voxelize, status);
  add_command(app, "sample", "Write a made-up scan of a street from a 64-beam LiDAR", run_sample,
              status);
  add_command(app, "inspect", "Show a file's fields and bounds, and how a spec fits it",
              run_inspect, status);
  add_command(app, "explain",
              "Show how points find their cells, and where other arithmetic would put them",
              run_explain, status);
  add_command(app, "view", "Draw the pillars from above, with the points that were dropped",
              run_view, status);
  add_command(app, "compare",
              "Compare our tensors with ones saved from training or another voxelizer", run_compare,
              status);
  add_command(app, "config", "Print a spec in full, with its grid and channels, as our YAML",
              run_config, status);
  add_command(app, "health", "Exit with 0 if a server is ready for work, and otherwise say why not",
              run_health, status);
  add_command(app, "demo", "Start a server, send a made-up scan through it, draw it and stop",
              run_demo, status);
  app.footer(
      "Example:\n"
      "  pillarize sample -o street.bin\n"
      "  pillarize voxelize street.bin --preset kitti -o street.npz\n\n"
      "Exit status: 0 done, 1 some input failed, 2 wrong usage.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(choices(app, error));
  }
  return status;
}

}  // namespace pillarize::cli
