#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "pillarize/result.hpp"
#include "proto/status.hpp"

namespace pillarize::server {

/// How a request ended.
struct Outcome {
  wire::Status status{};
  /// Its tensors' owners hold the request's place in the server's limits, until the last is
  /// dropped.
  Result result{};
  std::chrono::nanoseconds decode{};
  std::chrono::nanoseconds queue{};
  std::chrono::nanoseconds compute{};
};

/// What the server holds at one moment.
struct Load {
  std::size_t requests = 0;
  std::size_t queued = 0;
  std::size_t admitted_bytes = 0;
  std::size_t pooled_bytes = 0;
  std::size_t shared_bytes = 0;
  std::size_t workspace_bytes = 0;
};

/// The Prometheus metrics. Every label is one of a fixed set, so no client can add a series.
class Metrics {
 public:
  /// `load` is called for each scrape.
  explicit Metrics(std::function<Load()> load);
  ~Metrics();

  void record(const Outcome& outcome);
  void record_refused_connection();

  /// Serves /metrics on a numeric "host:port" from now on, and returns the port.
  int expose(const std::string& address);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pillarize::server
