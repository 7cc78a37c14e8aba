#include "pillarize/io/config.hpp"

#include "pillarize/text.hpp"
#include "scratch.hpp"
#include "support/environment.hpp"

namespace pillarize::io {
namespace {

using test::refusal;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(SpecFile, ComesBackToTheSameBits) {
  const Spec odd{.preset = "waymo",
                 .range = {{-0.1 - 0.2, -1e-7, -3, 1e6 / 3, 40, 1}},
                 .fields = {{"x", "y", "z", "null", "no", "a: #b"}},
                 .layout = Layout::mmdet3d_legacy,
                 .fixed_shape = false,
                 .scale = {{{"null", 1.0 / 255}, {"no", 1e300}}},
                 .fill = FieldValues{}};
  EXPECT_EQ(parse_spec(to_yaml(odd)), odd);
  for (const std::string& preset : preset_names()) {
    const Spec full = resolve({.preset = preset}).to_spec();
    EXPECT_EQ(parse_spec(to_yaml(full)), full);
  }
}

TEST(SpecFile, TakesEachWayOfWritingAValue) {
  const Spec expected{
      .voxel_size = {{0.5, 0.5, 4}}, .point_map = true, .scale = {{{"intensity", 0.25}}}};
  const char* const from_windows =
      "\xef\xbb\xbf# mine\r\n---\r\nvoxel_size:\r\n- .5\r\n- 5e-1\r\n- '4'\r\npoint_map: "
      "Yes\r\nscale:\r\n  intensity: 1/4\r\n";
  for (const char* yaml : {
           "voxel_size: [0.5, 0.5, 4]\npoint_map: true\nscale: {intensity: 0.25}",
           from_windows,
           "# mine\rvoxel_size: [0.5, 0.5, 4]\rpoint_map: true\rscale: {intensity: 0.25}\r",
           "voxel_size: 0.5, 0.5, 4.\npoint_map: on\nscale: intensity=1/4\n",
           R"({"voxel_size": [0.5, 0.5, 4.0], "point_map": true, "scale": {"intensity": 0.25}})",
       }) {
    EXPECT_EQ(parse_spec(yaml), expected) << yaml;
  }
}

TEST(SpecFile, NamesItsMistakes) {
  for (const auto& [yaml, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "empty"},
           {"- kitti", "not a YAML map"},
           {"preset: kitti\nrange: [1, 2", "not valid YAML"},
           {"preset: kitti\n```\n", "line 2 is not valid YAML (unknown token): '```'"},
           {"preset: kitti\n---\nmax_points: 3", "two YAML documents"},
           {"preset:\xc2\xa0kitti\nmax_points: 3", "no-break space"},
           {"max_pionts: 3", "max_points"},
           {"max_points:", "max_points has no value"},
           {"max_points: [3]", "max_points must be a single value"},
           {"max_points: 3\nmax_points: 4", "line 2 repeats 'max_points'"},
           {"voxel_size: [0,16, 0,16, 4]", "voxel_size"},
           {"range: [[0, 0, 0], [1, 1, 1]]", "each item of range"},
           {"range: " + std::string(100'000, '['), "not valid YAML"},
           {std::string(2'000'000, ' '), "over the limit"},
       }) {
    EXPECT_THAT(refusal([&, text = yaml] { parse_spec(text); }), HasSubstr(words));
  }
}

class OpenPcdet : public test::Scratch {
 protected:
  OpenPcdet() {
    write("tools/cfgs/sets/set.yaml", R"(
DATASET: NuScenesDataset
MAX_SWEEPS: 10
POINT_CLOUD_RANGE: [-40, -40, -5, 40, 40, 3]
DATA_AUGMENTOR: {AUG_CONFIG_LIST: []}
POINT_FEATURE_ENCODING:
  encoding_type: absolute_coordinates_encoding
  used_feature_list: [x, y, z, intensity, timestamp]
  src_feature_list: [x, y, z, intensity, timestamp]
DATA_PROCESSOR:
  - {NAME: shuffle_points, SHUFFLE_ENABLED: {train: True, test: False}}
  - NAME: transform_points_to_voxels
    VOXEL_SIZE: [0.1, 0.1, 0.2]
    MAX_POINTS_PER_VOXEL: 10
    MAX_NUMBER_OF_VOXELS: {'train': 100, 'test': 200}
)");
  }

  Config load(const std::string& vfe, const std::string& data = "",
              const ConfigOptions& options = {}) {
    return load_config(write("tools/cfgs/models/model.yaml",
                             "DATA_CONFIG:\n  _BASE_CONFIG_: cfgs/sets/set.yaml\n  " + data +
                                 "\nMODEL: {NAME: Net, VFE: " + vfe + "}"),
                       options);
  }
};

TEST_F(OpenPcdet, TakesTestTimeSettingsUnlessAsked) {
  const Config test = load("{NAME: MeanVFE}");
  EXPECT_EQ(test.spec, (Spec{.range = {{-40, -40, -5, 40, 40, 3}},
                             .voxel_size = {{0.1, 0.1, 0.2}},
                             .max_points = 10,
                             .max_pillars = 200,
                             .fields = {{"x", "y", "z", "intensity", "time_lag"}},
                             .layout = Layout::mean,
                             .sweep_min_range = 1,
                             .time_field = "timestamp"}));
  EXPECT_THAT(test.notes, ElementsAre(HasSubstr("10 sweeps")));
  const Config train = load("{NAME: MeanVFE}", "", {Phase::train});
  EXPECT_EQ(train.spec.max_pillars, 100);
  EXPECT_THAT(train.notes, AllOf(Contains(HasSubstr("shuffles")), Contains(HasSubstr("augments"))));
  EXPECT_EQ(load_config(folder / "tools/cfgs/sets/set.yaml").spec.layout, Layout::raw);
}

TEST_F(OpenPcdet, MergesMapsAndReplacesLists) {
  const Config config =
      load("{NAME: PillarVFE}", R"(POINT_FEATURE_ENCODING: {used_feature_list: [x, y, z]}
  SHARED: &shared {VOXEL_SIZE: [1, 1, 8], MAX_POINTS_PER_VOXEL: 3}
  DATA_PROCESSOR:
    - NAME: sample_points
    - {<<: *shared, NAME: transform_points_to_voxels, MAX_NUMBER_OF_VOXELS: 5, MAX_NUMBER_OF_VOXELS: 9})",
           {Phase::train});
  EXPECT_THAT(*config.spec.fields, ElementsAre("x", "y", "z"));
  EXPECT_THAT(*config.spec.default_columns, ElementsAre("x", "y", "z", "intensity", "timestamp"));
  EXPECT_EQ(config.spec.max_points, 3);
  EXPECT_EQ(config.spec.max_pillars, 9);
  EXPECT_THAT(config.notes,
              AllOf(Contains(HasSubstr("sample_points")), Not(Contains(HasSubstr("shuffles")))));
}

TEST_F(OpenPcdet, FollowsTheEncodersSettings) {
  EXPECT_EQ(
      join(resolve(load("{NAME: PillarVFE, USE_ABSLOTE_XYZ: False, WITH_DISTANCE: True}").spec)
               .channels,
           ","),
      "intensity,time_lag,dm_x,dm_y,dm_z,dc_x,dc_y,dc_z,distance");
  const ResolvedSpec pillars = resolve(load("{NAME: DynamicPillarVFESimple2D}").spec);
  EXPECT_EQ(pillars.layout, Layout::dynamic);
  EXPECT_FALSE(pillars.clip_z);
  EXPECT_THAT(pillars.grid_size, ElementsAre(800, 800, 1));
  EXPECT_EQ(join(pillars.encoder_channels, ","), "dc_x,dc_y,dc_z,x,y,z,intensity,time_lag");
  EXPECT_EQ(pillars.centre_z, -4.9);
  EXPECT_THAT(resolve(load("{NAME: DynMeanVFE}").spec).grid_size, ElementsAre(800, 800, 40));
}

TEST_F(OpenPcdet, AsksAboutStepsThatChangeValues) {
  const auto spec = [&](const std::string& data, LoaderSteps choice) {
    return resolve(load("{NAME: MeanVFE}", data, {.loader_steps = choice}).spec);
  };
  const ResolvedSpec plain = spec("", LoaderSteps::unstated);
  for (const std::string data : {"SHIFT_COOR: [0, 0, 1.5]", "POINTS_TANH_DIM: [3]"}) {
    EXPECT_THAT(refusal([&] { spec(data, LoaderSteps::unstated); }),
                AllOf(HasSubstr("loader_steps"), HasSubstr("'apply'"), HasSubstr("'done'")));
    EXPECT_EQ(spec(data, LoaderSteps::done), plain);
  }
  EXPECT_EQ(spec("SHIFT_COOR: [0, 0, 0]", LoaderSteps::unstated), plain);
  EXPECT_THAT(spec("SHIFT_COOR: [0, 0, 1.5]", LoaderSteps::apply).shift, ElementsAre(0, 0, 1.5));
  EXPECT_THAT(spec("DATASET: WaymoDataset", LoaderSteps::apply).tanh, ElementsAre("intensity"));
  for (const LoaderSteps choice : {LoaderSteps::unstated, LoaderSteps::apply}) {
    EXPECT_THAT(refusal([&] { spec("DATASET: PandasetDataset", choice); }), HasSubstr("no pose"));
  }
  EXPECT_TRUE(spec("DATASET: PandasetDataset", LoaderSteps::done).scale.empty());
}

TEST_F(OpenPcdet, NamesWhatItDoesNotKnow) {
  for (const std::string data : {"DATASET: Odd", "Odd: 1", "POINT_FEATURE_ENCODING: {Odd: 1}",
                                 "SEQUENCE_CONFIG: {ENABLED: True, Odd: 1}"}) {
    EXPECT_THAT(load("{NAME: MeanVFE}", data).notes, Contains(HasSubstr("'Odd'"))) << data;
  }
  EXPECT_THAT(load("{NAME: PillarVFE, Odd: 1}").notes, Contains(HasSubstr("'Odd' in VFE")));
}

TEST_F(OpenPcdet, RefusesWhatItCannotReproduce) {
  EXPECT_THAT(refusal([&] { load("{NAME: ImageVFE}"); }),
              AllOf(HasSubstr("model.yaml: "), HasSubstr("ImageVFE"), HasSubstr("PillarVFE")));
  EXPECT_THAT(refusal([&] { load("{NAME: PillarVFE, USE_ABSLOTE_XYZ: }"); }),
              HasSubstr("true or false"));
  EXPECT_THAT(refusal([&] { load("null"); }), HasSubstr("no VFE"));
  EXPECT_THAT(refusal([&] { load("{NAME: MeanVFE}", "_BASE_CONFIG_: cfgs/gone.yaml"); }),
              HasSubstr("cfgs/gone.yaml"));
  EXPECT_THAT(refusal([&] { load("{NAME: MeanVFE}", "POINT_CLOUD_RANGE: [1, 2]"); }),
              HasSubstr("POINT_CLOUD_RANGE"));
  EXPECT_THAT(refusal([&] { load("&loop {<<: *loop}"); }), HasSubstr("merged"));
  EXPECT_THAT(refusal([&] { load_config(write("net.py", "voxel_size = [1, 1, 1]")); }),
              HasSubstr("Python"));
}

Config autoware(const std::string& keys, const std::string& range = "[-32, -32, -4, 32, 32, 6]") {
  return parse_config("/**:\n  ros__parameters: {point_cloud_range: " + range +
                          ", voxel_size: [0.2, 0.2, 10], " + keys + "}",
                      "a.yaml");
}

TEST(Autoware, KnowsEachEncoder) {
  const auto channels = [](const std::string& keys) {
    return join(resolve(autoware(keys).spec).channels, ",");
  };
  EXPECT_EQ(channels("max_voxel_size: 9, point_feature_size: 4, encoder_in_feature_size: 10"),
            "x,y,z,time_lag,dm_x,dm_y,dm_z,dc_x,dc_y,dc_z");
  EXPECT_EQ(channels("max_voxel_size: 9, point_feature_size: 5, encoder_in_feature_size: 11"),
            "x,y,z,intensity,time_lag,dm_x,dm_y,dm_z,dc_x,dc_y,dc_z");
  EXPECT_EQ(channels("voxels_num: [1, 2, 3]"), "x,y,z,intensity,time_lag");
  EXPECT_THAT(refusal([] {
                autoware("max_voxel_size: 9, point_feature_size: 7, encoder_in_feature_size: 12");
              }),
              HasSubstr("encoder"));
  EXPECT_THAT(autoware("voxels_num: [1, 2, 3]", "[-75.2, -32, -4, 75.2, 32, 6]").notes,
              Contains(HasSubstr("751 cells in x")));
}

TEST(RealConfigs, GiveThePresets) {
  SKIP_WITHOUT_DATA();
  const auto configs = test::data_folder() / "configs";
  const auto check = [&](const std::string& file, const Spec& expected, const std::string& note) {
    const Config config = load_config(configs / file, {.loader_steps = LoaderSteps::apply});
    EXPECT_THAT(config.notes, Not(Contains(HasSubstr("not know")))) << file;
    EXPECT_EQ(resolve(config.spec), resolve(expected)) << file;
    EXPECT_THAT(config.notes, Contains(HasSubstr(note))) << file;
  };
  const std::string cfgs = "openpcdet/tools/cfgs/";
  check(cfgs + "kitti_models/pointpillar.yaml", {.preset = "kitti", .layout = Layout::openpcdet},
        "camera");
  check(cfgs + "kitti_models/second.yaml", {.preset = "kitti-voxel", .layout = Layout::mean},
        "camera");
  check(cfgs + "dataset_configs/kitti_dataset.yaml", {.preset = "kitti-voxel"}, "camera");
  check(cfgs + "waymo_models/pointpillar_1x.yaml",
        {.preset = "waymo", .layout = Layout::openpcdet, .tanh = {{"intensity"}}}, "shuffles");
  check(cfgs + "nuscenes_models/cbgs_pp_multihead.yaml",
        {.preset = "nuscenes",
         .max_pillars = 30'000,
         .layout = Layout::openpcdet,
         .time_field = "timestamp"},
        "shuffles");
  check(cfgs + "nuscenes_models/cbgs_dyn_pp_centerpoint.yaml",
        {.preset = "nuscenes",
         .layout = Layout::dynamic,
         .clip_z = false,
         .time_field = "timestamp",
         .encoder_channels = resolve({.preset = "nuscenes", .layout = Layout::openpcdet}).channels},
        "sweeps");
  check("autoware/centerpoint_ml_package.param.yaml",
        {.preset = "autoware", .layout = Layout::pointpillars}, "shuffles");
  EXPECT_THAT(refusal([&] { load_config(configs / "autoware/centerpoint_common.param.yaml"); }),
              HasSubstr("ml_package"));
}

}  // namespace
}  // namespace pillarize::io
