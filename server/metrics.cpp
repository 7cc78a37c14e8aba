#include "server/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

#include <array>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "pillarize/error.hpp"

namespace pillarize::server {
namespace {

using prometheus::Counter;
using prometheus::Histogram;
using wire::Code;

constexpr std::array<std::pair<Code, const char*>, 10> code_names{{
    {Code::ok, "OK"},
    {Code::cancelled, "CANCELLED"},
    {Code::invalid_argument, "INVALID_ARGUMENT"},
    {Code::deadline_exceeded, "DEADLINE_EXCEEDED"},
    {Code::not_found, "NOT_FOUND"},
    {Code::resource_exhausted, "RESOURCE_EXHAUSTED"},
    {Code::failed_precondition, "FAILED_PRECONDITION"},
    {Code::unimplemented, "UNIMPLEMENTED"},
    {Code::internal, "INTERNAL"},
    {Code::unavailable, "UNAVAILABLE"},
}};

constexpr std::array<std::pair<std::chrono::nanoseconds Outcome::*, const char*>, 3> stage_names{{
    {&Outcome::decode, "decode"},
    {&Outcome::queue, "queue"},
    {&Outcome::compute, "compute"},
}};

/// Gauges that are read when they are scraped.
class LoadGauges : public prometheus::Collectable {
 public:
  explicit LoadGauges(std::function<Load()> load) : load_(std::move(load)) {}

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry now;
    const auto set = [&](const char* name, const char* help, const prometheus::Labels& labels,
                         std::size_t value) {
      prometheus::BuildGauge().Name(name).Help(help).Register(now).Add(labels).Set(
          static_cast<double>(value));
    };
    const auto memory = [&](const char* kind, std::size_t bytes) {
      set("pillarize_memory_bytes", "Memory held, by kind", {{"kind", kind}}, bytes);
    };
    const Load load = load_();
    set("pillarize_requests_in_hand", "Admitted requests whose replies have not been taken", {},
        load.requests);
    set("pillarize_queue_depth", "Requests waiting for a worker", {}, load.queued);
    memory("admitted", load.admitted_bytes);
    memory("pooled", load.pooled_bytes);
    memory("shared", load.shared_bytes);
    memory("workspace", load.workspace_bytes);
    return now.Collect();
  }

 private:
  std::function<Load()> load_;
};

}  // namespace

struct Metrics::State {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  std::shared_ptr<LoadGauges> gauges;
  std::map<Code, Counter*> requests;
  std::vector<std::pair<std::chrono::nanoseconds Outcome::*, Histogram*>> stages;
  std::vector<std::pair<std::int64_t Stats::*, Counter*>> points;
  Counter* frames = nullptr;
  Counter* refused_connections = nullptr;
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics(std::function<Load()> load) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.gauges = std::make_shared<LoadGauges>(std::move(load));
  const auto counters = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*state.registry);
  };

  auto& requests = counters("pillarize_requests_total", "Requests, by gRPC status");
  for (const auto& [code, name] : code_names) {
    state.requests[code] = &requests.Add({{"status", name}});
  }

  auto& stages = prometheus::BuildHistogram()
                     .Name("pillarize_stage_seconds")
                     .Help("Time of successful requests, by stage")
                     .Register(*state.registry);
  const Histogram::BucketBoundaries buckets{25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3,
                                            0.01,  0.025, 0.05, 0.1,    0.25, 1,    5};
  for (const auto& [member, name] : stage_names) {
    state.stages.emplace_back(member, &stages.Add({{"stage", name}}, buckets));
  }

  auto& dropped = counters("pillarize_points_dropped_total", "Points dropped, by reason");
  for (const auto& [name, member] : stats_members) {
    if (member == &Stats::kept || member == &Stats::pillars_found) continue;
    Counter& counter = member == &Stats::points
                           ? counters("pillarize_points_total", "Points received").Add({})
                           : dropped.Add({{"reason", std::string(name)}});
    state.points.emplace_back(member, &counter);
  }
  state.frames = &counters("pillarize_frames_total", "Frames voxelized").Add({});
  state.refused_connections =
      &counters("pillarize_connections_refused_total", "Connections past the limit").Add({});
}

Metrics::~Metrics() {
  if (!state_->exposer) return;
  // This waits for a scrape. The HTTP server then takes up to 2 s to notice that it is to stop.
  state_->exposer->RemoveCollectable(state_->gauges);
  std::thread([stopping = std::move(state_->exposer)] {}).detach();
}

void Metrics::record(const Outcome& outcome) {
  state_->requests.at(outcome.status.code)->Increment();
  if (!outcome.status.ok()) return;
  for (const auto& [member, histogram] : state_->stages) {
    histogram->Observe(std::chrono::duration<double>(outcome.*member).count());
  }
  state_->frames->Increment(static_cast<double>(outcome.result.stats.size()));
  for (const Stats& stats : outcome.result.stats) {
    for (const auto& [member, counter] : state_->points) {
      counter->Increment(static_cast<double>(stats.*member));
    }
  }
}

void Metrics::record_refused_connection() { state_->refused_connections->Increment(); }

int Metrics::expose(const std::string& address) {
  try {
    state_->exposer = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception& error) {
    throw Error("cannot serve metrics on " + address + ": " + error.what());
  }
  state_->exposer->RegisterCollectable(state_->registry);
  state_->exposer->RegisterCollectable(state_->gauges);
  return state_->exposer->GetListeningPorts().at(0);
}

}  // namespace pillarize::server
