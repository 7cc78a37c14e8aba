#include "cases.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "pillarize/io/scene.hpp"
#include "pillarize/sweeps.hpp"
#include "support/environment.hpp"
#include "support/golden.hpp"
#include "support/reference.hpp"

namespace pillarize::bench {
namespace {

using Row = std::array<float, 5>;
using Scan = std::vector<Row>;
using Scans = std::vector<Scan>;
using Batches = std::vector<std::vector<Frame>>;

Scan widen(const void* values, std::size_t points, std::size_t columns) {
  Scan scan(points);
  for (std::size_t i = 0; i < points; ++i) {
    std::memcpy(&scan[i], static_cast<const float*>(values) + i * columns, columns * sizeof(float));
  }
  return scan;
}

Scan street(std::size_t points, std::uint64_t seed) {
  return widen(io::street_scene({seed, points}).data(), points, 4);
}

Scans load(const std::vector<std::string>& files, std::size_t columns,
           std::size_t stand_in_points) {
  Scans scans;
  for (const std::string& name : files) {
    if (test::data_folder().empty()) {
      scans.push_back(street(stand_in_points, scans.size()));
    } else {
      const std::string file = test::read_file(test::data_folder() / name);
      scans.push_back(widen(file.data(), file.size() / (columns * sizeof(float)), columns));
    }
  }
  return scans;
}

template <typename Change>
Scans changed(Scans scans, const Change& change) {
  std::mt19937 random(1);
  for (Scan& scan : scans) change(scan, random);
  return scans;
}

void shuffle(Scan& scan, std::mt19937& random) { std::ranges::shuffle(scan, random); }

auto crowd(unsigned one_in) {
  return [=](Scan& scan, std::mt19937& random) {
    for (Row& row : scan) {
      if (random() % one_in == 0) row = {0, 0, 0, row[3]};
    }
  };
}

void spread(Scan& scan, std::mt19937& random) {
  for (std::size_t i = 0; i < scan.size(); ++i) {
    const std::size_t row = i / 432;
    scan[i] = {0.16F * (i % 432) + 0.08F, 0.16F * row - 39.6F, 0, scan[i][3]};
  }
  shuffle(scan, random);
}

/// Ten turns of the sensor, each a centimetre from the last.
void tenfold(Scan& scan, std::mt19937& /*random*/) {
  const std::size_t points = scan.size();
  scan.reserve(10 * points);
  for (std::size_t i = 0; i < 9 * points; ++i) scan.emplace_back(scan[i])[0] += 0.01F;
}

/// Records of `step` bytes with x, y and z first, and the other fields from `rest_at` on.
Cloud pack(std::span<const Row> scan, const std::vector<std::string>& fields, std::size_t step,
           std::uint32_t rest_at = 12) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(scan.size() * step);
  Cloud cloud{.data = *bytes, .width = scan.size(), .point_step = step, .owner = bytes};
  for (std::uint32_t f = 0; f < fields.size(); ++f) {
    const std::uint32_t offset = f < 3 ? 4 * f : rest_at + 4 * (f - 3);
    cloud.fields.push_back({fields[f], offset});
    for (std::size_t i = 0; i < scan.size(); ++i)
      std::memcpy(&(*bytes)[i * step + offset], &scan[i][f], 4);
  }
  return cloud;
}

const std::vector<std::string> xyzi{"x", "y", "z", "intensity"};

Case packed(const std::string& name, const Spec& spec, const Scans& scans, std::size_t frames = 1) {
  const auto fields = resolve(spec).fields;
  Batches batches(frames == 1 ? scans.size() : 1);
  for (std::size_t i = 0; i < batches.size() * frames; ++i) {
    batches[i / frames].emplace_back(pack(scans[i % scans.size()], fields, 4 * fields.size()));
  }
  return {name, spec, batches};
}

Case ouster_records(const Scans& scans) {
  Case records{"kitti_48_byte_records/raw", {.preset = "kitti"}, {}, false};
  for (const Scan& scan : scans) records.batches.push_back({pack(scan, xyzi, 48, 16)});
  return records;
}

Case transformed_sweeps(const Scan& scan) {
  Sweeps sweeps(10);
  Frame frame;
  const std::size_t each = scan.size() / 10;
  for (int i = 0; i < 10; ++i) {
    frame = sweeps.push(pack(std::span(scan).subspan((9 - i) * each, each), xyzi, 16),
                        make_pose({1, 0, 0, 1e-5 * i}, {1e-3 * i, 0, 0}), 50'000'000LL * i);
  }
  return {"nuscenes_10_transforms/raw", {.preset = "nuscenes"}, {{frame}}, false};
}

}  // namespace

std::vector<Case> all_cases() {
  const std::string prefix = "kitti/kitti_object_train_00000";
  const Scans kitti = load({prefix + "0.bin", prefix + "1.bin", prefix + "2.bin"}, 4, 121'000);
  const Scans camera = load({prefix + "8_camera_fov.bin"}, 4, 17'000);
  const Scans waymo =
      load({"waymo/waymo_seq0_frame100_5f.bin", "waymo/waymo_seq0_frame101_5f.bin"}, 5, 177'000);
  const Scans nuscenes = load({"nuscenes/nuscenes_10sweep_float32.bin"}, 5, 271'000);

  std::vector<Case> cases;
  // CUDA-PointPillars can do nothing but 4 fields and 32 points a pillar, and both peers slow
  // down with max_pillars.
  const auto add = [&](const std::string& name, const char* preset, const Scans& scans,
                       std::size_t frames = 1) {
    const Spec raw{.preset = preset, .max_points = 32, .max_pillars = 40'000, .fields = xyzi};
    const Spec decorated = merge(raw, {.layout = Layout::openpcdet, .dtype = ScalarType::float16});
    cases.push_back(packed(name + "/openpcdet_f16", decorated, scans, frames));
    cases.push_back({name + "/raw", raw, cases.back().batches});
  };
  add("kitti", "kitti", kitti);
  add("kitti_camera_view", "kitti", camera);
  add("kitti_shuffled", "kitti", changed(kitti, shuffle));
  add("waymo", "waymo", waymo);
  add("waymo_shuffled", "waymo", changed(waymo, shuffle));
  add("nuscenes", "nuscenes", nuscenes);
  add("nuscenes_shuffled", "nuscenes", changed(nuscenes, shuffle));
  add("street", "kitti", {street(120'000, 7), street(120'000, 8)});
  add("street_1000_points", "kitti", {street(1000, 7)});
  add("kitti_batch_of_32", "kitti", kitti, 32);
  cases.push_back(
      packed("nuscenes_voxel/mean_f16",
             {.preset = "nuscenes-voxel", .layout = Layout::mean, .dtype = ScalarType::float16},
             nuscenes));

  const auto add_alone = [&](const std::string& name, const Spec& spec, const Scans& scans) {
    cases.emplace_back(packed(name, spec, scans)).suits_peers = false;
  };
  add_alone("nuscenes_5_fields_20_points/raw", {.preset = "nuscenes"}, nuscenes);
  add_alone("waymo_5_fields_20_points/raw", {.preset = "waymo"}, waymo);
  cases.push_back(ouster_records(kitti));
  cases.push_back(transformed_sweeps(nuscenes[0]));
  add_alone("half_in_one_cell/raw", {.preset = "kitti"}, changed(kitti, crowd(2)));
  add_alone("half_in_one_cell/openpcdet_packed_uncapped",
            {.preset = "kitti", .layout = Layout::openpcdet, .packed = true, .capped = false},
            changed(kitti, crowd(2)));
  add_alone("all_in_one_cell/raw", {.preset = "kitti"}, changed(kitti, crowd(1)));
  add_alone("each_in_its_own_cell/raw", {.preset = "kitti"}, changed(kitti, spread));
  add_alone("kitti_tenfold/raw", {.preset = "kitti"}, changed(kitti, tenfold));
  add_alone("nuscenes_tenfold/raw", {.preset = "nuscenes", .max_points = 32, .fields = xyzi},
            changed(nuscenes, tenfold));
  add_alone("kitti/openpcdet_f32", {.preset = "kitti", .layout = Layout::openpcdet}, kitti);
  add_alone("kitti/raw_point_map", {.preset = "kitti", .point_map = true}, kitti);
  add_alone("kitti/raw_fixed_shape", {.preset = "kitti", .fixed_shape = true}, kitti);
  add_alone("kitti/raw_100_points", {.preset = "kitti", .max_points = 100}, kitti);
  add_alone("kitti/dynamic", {.preset = "kitti", .layout = Layout::dynamic}, kitti);
  add_alone("kitti_voxel/raw", {.preset = "kitti-voxel"}, kitti);
  add_alone("kitti/raw_packed", {.preset = "kitti", .packed = true}, kitti);
  add_alone("kitti/raw_front", {.preset = "kitti", .keep_pillars = KeepPillars::front}, kitti);
  add_alone("kitti/raw_front_overflowing",
            {.preset = "kitti", .max_pillars = 4000, .keep_pillars = KeepPillars::front}, kitti);
  add_alone("kitti/raw_random_overflowing", {.preset = "kitti", .keep_points = KeepPoints::random},
            kitti);
  add_alone("each_in_its_own_cell/raw_random",
            {.preset = "kitti", .keep_points = KeepPoints::random}, changed(kitti, spread));

  const auto add_encoder = [&](const std::string& name, const std::vector<std::size_t>& widths) {
    const Case rows = *std::ranges::find(cases, name + "/openpcdet_f16", &Case::name);
    for (const bool last : {true, false}) {
      cases.push_back({name + (last ? "/canvas_channels_last" : "/canvas"), rows.spec, rows.batches,
                       last, Encoding{test::random_encoder(10, widths, 1), true, last}});
    }
  };
  add_encoder("kitti", {64});
  add_encoder("waymo", {32, 64});
  add_encoder("nuscenes", {32, 64});
  add_encoder("kitti_batch_of_32", {64});
  Case uncapped = *std::ranges::find(cases, "waymo/canvas", &Case::name);
  uncapped.name += "_uncapped";
  uncapped.spec.capped = false;
  cases.push_back(uncapped);
  return cases;
}

}  // namespace pillarize::bench
