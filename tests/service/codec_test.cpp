#include <cstring>
#include <random>

#include "client/cpp/points.hpp"
#include "harness.hpp"
#include "messages.hpp"
#include "pillarize/spec_keys.hpp"
#include "proto/reply.hpp"
#include "proto/request.hpp"
#include "server/log.hpp"
#include "transport/spread.hpp"

namespace pillarize::test {
namespace {

using wire::Bytes;

/// The text in parts of `size` bytes, with an empty part between each two.
std::vector<Bytes> cut(const std::string& text, std::size_t size = SIZE_MAX) {
  std::vector<Bytes> parts;
  for (Bytes rest = bytes_of(text); !rest.empty();) {
    parts.insert(parts.end(), {rest.first(std::min(size, rest.size())), {}});
    rest = rest.subspan(std::min(size, rest.size()));
  }
  return parts;
}

TEST(Codec, EveryKeyOfASpecTravels) {
  const Spec spec{.preset = "a",
                  .range = {{0.1, 1, 2, 3, 4, 5}},
                  .voxel_size = {{0.16, 0.2, 4}},
                  .grid_size = GridSize{1, 2, 3},
                  .max_points = 0,
                  .max_pillars = -1,
                  .fields = {{"x", "y", "z"}},
                  .layout = Layout::mmdet3d_legacy,
                  .channels = {{"z", "y", "x"}},
                  .dtype = ScalarType::float16,
                  .fixed_shape = false,
                  .point_map = true,
                  .scale = FieldValues{{"a", 1.0 / 255}},
                  .fill = FieldValues{{"b", 2}},
                  .min_range = 0,
                  .sweep_min_range = 1.5,
                  .clip_z = false,
                  .packed = true,
                  .capped = false,
                  .keep_pillars = KeepPillars::front,
                  .keep_points = KeepPoints::random,
                  .seed = 3,
                  .shift = {{0, 0, 1.5}},
                  .tanh = {{"a"}},
                  .min_range_after_transform = true,
                  .centre_z = -1,
                  .time_field = "t",
                  .default_columns = {{"z", "x"}},
                  .encoder_channels = {{"dc_x"}}};
  for (const SpecKey& key : spec_keys()) {
    EXPECT_TRUE(key.get(spec)) << key.name;
    EXPECT_NE(v1::Spec::descriptor()->FindFieldByName(std::string(key.name)), nullptr) << key.name;
  }
  EXPECT_EQ(v1::Spec::descriptor()->field_count(), std::ssize(spec_keys()));
  for (const Spec& original : {spec, Spec{}}) {
    v1::Spec message;
    wire::encode(original, message);
    EXPECT_EQ(wire::decode(message), original);
  }
}

TEST(Codec, AgreesWithProtobufHoweverAMessageIsCut) {
  v1::VoxelizeRequest whole;
  whole.mutable_spec()->set_preset("kitti");
  whole.set_id(UINT64_MAX);
  for (const std::size_t size : {0, 1, 127, 128, 0, 20'000})
    whole.add_points(std::string(size, 'p'));

  const std::string text = whole.SerializeAsString();
  for (const std::size_t size : {1, 2, 7, 4096}) {
    v1::VoxelizeRequest header;
    const wire::Pieces points = wire::parse_request(cut(text, size), header, Pool());
    EXPECT_EQ(header.points_size(), 0);
    v1::VoxelizeRequest again;
    ASSERT_TRUE(again.ParseFromString(joined(wire::serialize_request(header, points))));
    EXPECT_TRUE(again.SerializeAsString() == text);
  }
}

TEST(Codec, RefusesMalformedAndBloatedMessages) {
  v1::VoxelizeRequest header;
  const auto parse = [&](const std::string& text) { wire::parse_request(cut(text), header, {}); };
  for (const std::string text :
       {"\x12", "\x12\x05xyz", "\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\x0b",
        "\x20\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"}) {
    EXPECT_THROW(parse(text), InvalidArgument);
  }
  for (const char* empty_entry : {"\x12", "\x1a"}) {
    std::string text;
    while (text.size() <= wire::max_header_bytes) text.append(empty_entry, 2);
    EXPECT_THROW(parse(text), ResourceExhausted);
  }
}

class Replies : public testing::TestWithParam<bool> {
 protected:
  Replies() {
    const Result result = Voxelizer(spec, Device::cpu())(frames, {.compact = GetParam()});
    EXPECT_TRUE(good.ParseFromString(reply_for(result, GetParam())));
  }

  [[nodiscard]] Result decode(const std::string& text) const {
    return read_reply(cut(text), {spec, frames});
  }

  Spec spec{.preset = "kitti", .max_points = 4, .layout = Layout::openpcdet, .point_map = true};
  Scan scan{40};
  std::vector<Frame> frames{2, scan.frame()};
  v1::VoxelizeReply good;
};

INSTANTIATE_TEST_SUITE_P(Codec, Replies, testing::Bool(),
                         [](const auto& test) { return test.param ? "compact" : "dense"; });

TEST_P(Replies, SizesAndIndicesAreCheckedBeforeTheyAreTrusted) {
  EXPECT_TRUE(same(decode(good.SerializeAsString()), reference(spec, frames)));
  const auto put = [](std::string* tensor, std::size_t index, std::int32_t value) {
    std::memcpy(tensor->data() + 4 * index, &value, 4);
  };
  const std::vector<std::function<void(v1::VoxelizeReply&)>> changes{
      [](auto& r) { r.mutable_voxels()->pop_back(); },
      [](auto& r) { r.set_voxels_shape(0, INT64_MAX); },
      [](auto& r) { r.add_voxels_shape(1); },
      [](auto& r) { r.set_dtype(v1::SCALAR_TYPE_INT32); },
      [](auto& r) { r.set_compact(!r.compact()); },
      [](auto& r) { r.set_grid_size(0, 433); },
      [](auto& r) { r.add_stats(); },
      [](auto& r) { r.clear_coords(); },
      [](auto& r) { r.clear_point_to_pillar(); },
      [](auto& r) { r.mutable_num_points()->append(4000, 1); },
      [&](auto& r) { put(r.mutable_coords(), 0, 2); },
      [&](auto& r) { put(r.mutable_coords(), 3, 432); },
      [&](auto& r) { put(r.mutable_coords(), 2, -1); },
      [&](auto& r) { put(r.mutable_num_points(), 0, 5); },
      [&](auto& r) { put(r.mutable_num_points(), 0, -1); },
      [&](auto& r) { put(r.mutable_num_pillars(), 1, 1000); },
      [&](auto& r) { put(r.mutable_point_to_pillar(), 7, 1000); },
  };
  for (std::size_t i = 0; i < changes.size(); ++i) {
    v1::VoxelizeReply reply = good;
    changes[i](reply);
    EXPECT_THAT([&] { return decode(reply.SerializeAsString()); },
                throws<ServiceError>("cannot be right"))
        << "change " << i;
  }
}

TEST_P(Replies, DamageGivesAResultOrAServiceError) {
  std::mt19937 random(7);
  int refused = 0;
  for (int i = 0; i < 2000; ++i) {
    std::string text = good.SerializeAsString();
    text[random() % text.size()] = static_cast<char>(random());
    try {
      EXPECT_EQ(decode(text).stats.size(), 2U);
    } catch (const ServiceError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(Points, ACopyForAGpuHasEveryByte) {
  const ResolvedSpec spec = resolve({.preset = "kitti", .fields = {{"x", "y", "z"}}});
  const std::vector<float> values = random_scan(100'001, 3, 1);
  for (const std::size_t count : {1, 5, 100'000}) {
    const Frame frame = Cloud::packed(std::span(values).subspan(3, 3 * count), 3);
    sdk::Points points(spec, {&frame, 1});
    ASSERT_TRUE(points.gather([](const Cloud&) { return false; }, heap_block, Device::cpu(), true));
    EXPECT_TRUE(std::ranges::equal(points.frames()[0].clouds[0].data, frame.clouds[0].data));
  }
}

TEST(Points, OnlyTheFieldsThatAreUsedAreCopied) {
  // Ouster's records, in rows with padding between them, and enough to be shared out.
  constexpr std::size_t width = 1001;
  constexpr std::size_t height = 600;
  constexpr std::size_t row_step = 48 * width + 5;
  const Scan scan(width * height);
  std::string records(row_step * height, '\x07');
  for (std::size_t i = 0; i < width * height; ++i) {
    std::memcpy(&records[i / width * row_step + i % width * 48], &scan.values[4 * i], 12);
  }
  const std::array<Frame, 2> frames{
      Cloud{.data = bytes_of(records),
            .width = width,
            .height = height,
            .point_step = 48,
            .row_step = row_step,
            .fields =
                {{"x", 0}, {"y", 4}, {"z", 8}, {"t", 20}, {"intensity", 25, ScalarType::uint16}}},
      scan.frame()};
  const ResolvedSpec spec = resolve(kitti);
  sdk::Points points(spec, frames);
  ASSERT_TRUE(points.gather([](const Cloud&) { return false; }, heap_block));
  for (const Frame& frame : points.frames()) {
    EXPECT_EQ(frame.clouds[0].data.size(), 16 * width * height);
  }
  Voxelizer voxelize(kitti, Device::cpu());
  EXPECT_TRUE(same(voxelize(points.frames()), voxelize(frames)));
}

TEST(Spread, DoesEachByteOnceAndThrowsWhatAPartThrew) {
  for (const std::size_t bytes : {0, 1, 512 << 10, (17 << 20) + 1}) {
    std::vector<char> visits(bytes);
    transport::spread(bytes, [&](std::size_t offset, std::size_t size) {
      for (char& count : std::span(visits).subspan(offset, size)) ++count;
    });
    EXPECT_TRUE(visits == std::vector<char>(bytes, 1)) << bytes;
  }
  const auto fails_late = [](std::size_t offset, std::size_t) {
    if (offset > 0) throw std::bad_alloc();
  };
  EXPECT_THROW(transport::spread(4 << 20, fails_late), std::bad_alloc);
}

TEST(Log, AClientsTextStaysText) {
  server::log::configure(server::log::Level::info, false);
  testing::internal::CaptureStderr();
  server::log::warn("a\nerror: \x1b[2J \"{}\" %v \xff \xc2\x9b");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::EndsWith(R"( warning: a\nerror: \u001b[2J \"{}\" %v \ufffd \u009b)"
                                "\n"));
}

}  // namespace
}  // namespace pillarize::test
