// pillarize-probe: a health check for containers, which needs neither PCL nor a GPU.

#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>
#include <string>

#include "pillarize/client.hpp"

int main(int argc, char** argv) {
  std::string address = "127.0.0.1:50051";
  double timeout_s = 3;
  pillarize::Tls tls;

  CLI::App app("Exits with 0 if a pillarize-server is ready, and 1 if not.", "pillarize-probe");
  app.add_option("address", address, "HOST:PORT or unix:PATH")->capture_default_str();
  app.add_option("--timeout", timeout_s, "Seconds to wait")
      ->check(CLI::Range(0.001, 86400.0).description(""))
      ->capture_default_str();
  CLI::App* secure = app.add_option_group("TLS", "Any of these turns TLS on");
  secure->add_flag("--tls")->description("Trust the system's authorities");
  secure->add_option("--tls-ca", tls.ca, "The PEM authority that signed the server's certificate");
  secure->add_option("--tls-cert", tls.cert, "This client's PEM certificate");
  secure->add_option("--tls-key", tls.key, "Its PEM private key");
  secure->add_option("--tls-server-name", tls.server_name, "The name in the server's certificate");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  pillarize::ClientOptions options{.timeout = std::chrono::ceil<std::chrono::milliseconds>(
                                       std::chrono::duration<double>(timeout_s))};
  if (secure->count_all() > 0) options.tls = tls;
  try {
    pillarize::check_health(address, options);
  } catch (const pillarize::Error& error) {
    std::cerr << "pillarize-probe: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
