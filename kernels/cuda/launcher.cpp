#include "cuda/launcher.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace pillarize::cuda {
namespace {

/// Frames share a launch up to this many points, past which there is nothing more to gain.
constexpr std::uint32_t points_per_launch = 1U << 22U;
/// Small, so that multiprocessors that are still grouping get fewer of them.
constexpr std::size_t values_per_clearing_block = 12 << 10;
/// Enough to occupy the largest GPU.
constexpr std::uint32_t usual_bucket_bits = 7;

constexpr std::uint32_t divide_up(std::uint32_t value, std::uint32_t step) {
  return (value + step - 1) / step;
}

std::size_t run_bytes(bool dense) {
  return dense ? sizeof(Run<std::uint32_t>) : sizeof(Run<std::uint64_t>);
}

PlainPoints plain_points(const Source& source, std::uint32_t first_field) {
  const auto fields =
      static_cast<std::uint16_t>(source.row_padding == 0 ? source.direct_fields() : 0);
  return {source.data,      source.live_points, source.point_step,
          source.min_range, source.time_lag,    source.first_field - first_field,
          fields,           source.wide,        source.aligned};
}

}  // namespace

/// The frames of one launch.
struct Launcher::Slice {
  std::uint32_t end_frame;
  /// Of its largest frame.
  std::uint32_t points;
  bool dense;
  /// Whether the GPU has more than enough to do, so that fewer, longer warps are quicker.
  bool busy;
  std::span<const Source> sources;
  std::span<const FieldSource> fields;
  std::span<const Matrix> transforms;
  std::size_t workspace_bytes;

  void choose_tables(const Batch& batch, std::uint32_t first_frame, std::size_t fields_each) {
    sources = std::span(batch.sources)
                  .first(batch.starts[end_frame].source)
                  .subspan(batch.starts[first_frame].source);
    if (sources.empty()) return;
    fields = std::span(batch.fields)
                 .first(sources.back().first_field + fields_each)
                 .subspan(sources.front().first_field);
    for (const Source& source : sources) {
      if (source.transform == Source::no_transform) continue;
      const Matrix* matrix = &batch.transforms[source.transform];
      transforms = {transforms.empty() ? matrix : transforms.data(), matrix + 1};
    }
  }

  /// A dense table spares hashing, but takes as long to clear whatever the points.
  std::uint32_t choose_bucket_bits(const Grid& grid, std::uint32_t frames) {
    dense = grid.key_bits <= slot_bits + max_bucket_bits &&
            (frames == 1 || points >= (1U << grid.key_bits) / 64);
    const std::uint32_t least = dense ? std::max(grid.key_bits, slot_bits) - slot_bits : 0;
    const std::uint32_t to_occupy =
        std::min<std::uint32_t>(std::bit_width(points / 128), usual_bucket_bits);
    // Smaller buckets end sooner, and a hashed table should fit shared memory.
    const std::uint32_t to_fit = std::bit_width(points / (dense && busy ? 4096 : 1152));
    return std::min(std::max({1U, least, to_occupy, to_fit}), max_bucket_bits);
  }
};

Launcher::Launcher(int device, const Plan& plan) : device_(device), workspaces_(device) {
  for (const bool dense : {false, true}) {
    for (const bool large : {false, true}) {
      allow_all_shared_memory(split_kernel(dense, large, 0).function, device);
      allow_all_shared_memory(group_kernel(dense, large).function, device);
    }
  }
  overlaps_ = allow_all_shared_memory(emit_kernel(0, true), device).ptxVersion >= 90;
  if (!plan.encoder) return;
  encoding_ = encoder_for(plan.format, *plan.encoder, encoder_);
  allow_all_shared_memory(encoding_.kernel.function, device);
  std::vector<float> values;
  std::array<std::size_t, limits::encoder_layers> starts{};
  for (std::uint32_t l = 0; l < encoder_.count; ++l) {
    starts[l] = values.size();
    std::ranges::copy(device_weights(plan.encoder->layers()[l], encoder_.layers[l], l == 0),
                      std::back_inserter(values));
  }
  weights_ = Pool(Pool::Kind::device, Device::cuda(device))(4 * values.size());
  run_aside([&](cudaStream_t side) {
    check(cudaMemcpyAsync(weights_.get(), values.data(), 4 * values.size(), cudaMemcpyHostToDevice,
                          side),
          "copying the encoder");
  });
  for (std::uint32_t l = 0; l < encoder_.count; ++l) {
    encoder_.layers[l].weights = reinterpret_cast<const float*>(weights_.get() + 4 * starts[l]);
  }
}

Launcher::Slice Launcher::take_slice(const Plan& plan, const Batch& batch, std::uint32_t frame,
                                     std::byte* memory) {
  Launch& launch = launch_;
  const Batch::Start origin = batch.starts[frame];
  Slice slice{.end_frame = frame};
  launch.first_frame = frame;
  do {
    slice.points = std::max(slice.points, batch.points_in(slice.end_frame++));
  } while (slice.end_frame < std::min(frame + max_frames, batch.frames()) &&
           batch.starts[slice.end_frame + 1].point - origin.point <= points_per_launch);
  launch.frames = slice.end_frame - frame;
  launch.points = batch.starts[slice.end_frame].point - origin.point;
  slice.busy = launch.points > 3072 * multiprocessors_;
  launch.chunk_bits = launch.points > 1536 * multiprocessors_ ? 11 : 10;
  slice.choose_tables(batch, frame, plan.format.fields);
  std::uint32_t chunks = 0;
  for (std::uint32_t i = 0; i < launch.frames; ++i) {
    const std::span<const Source> sources = batch.sources_of(frame + i);
    const std::uint32_t points = batch.points_in(frame + i);
    launch.slices[i] = {sources.size() == 1 ? plain_points(sources[0], slice.sources[0].first_field)
                                            : PlainPoints{},
                        batch.starts[frame + i].source - origin.source,
                        static_cast<std::uint32_t>(sources.size()),
                        batch.starts[frame + i].point - origin.point,
                        points,
                        chunks,
                        std::max(1U, divide_up(points, 1U << launch.chunk_bits))};
    chunks += launch.slices[i].chunks;
  }
  launch.bucket_bits = slice.choose_bucket_bits(plan.grid, launch.frames);
  launch.buckets_each = 1U << launch.bucket_bits;
  launch.fields_at = slice.sources.size_bytes();
  launch.transforms_at = launch.fields_at + slice.fields.size_bytes();
  launch.table_bytes = launch.transforms_at + slice.transforms.size_bytes();
  launch.tables_inline = launch.table_bytes <= sizeof(Tables);

  const auto place = [&]<typename T>(T*& array, std::size_t count) {
    array = memory == nullptr ? nullptr : reinterpret_cast<T*>(memory + slice.workspace_bytes);
    slice.workspace_bytes += round_up(count * sizeof(T), 256);
  };
  const std::size_t points = launch.points;
  // Each has room for any kind of table and any buckets, so that no smaller batch needs more.
  constexpr std::size_t buckets = 1U << max_bucket_bits;
  const bool cuts = launch.needs_order && can_be_large(plan.format);
  const std::size_t large_pillars = cuts ? points / piece_points : 0;
  launch.has_pieces = cuts && slice.points > piece_points;
  // The first two keep their places from launch to launch.
  place(launch.after, 2);
  place(launch.states, max_frames);
  place(launch.tables, launch.table_bytes);
  place(launch.runs,
        points * std::max<std::size_t>(run_bytes(false), cuts ? 4 * launch.averaged : 0));
  place(launch.offsets, (points / 1024 + launch.frames) * (buckets + 2));
  place(launch.large_ranks, points);
  place(launch.large_tables, std::size_t{large_slots(points)} * large_slot_bytes);
  place(launch.buckets, launch.frames * buckets);
  place(launch.pillars, points);
  place(launch.order, points * (plan.format.keep_points == KeepPoints::random ? 2 : 1));
  place(launch.totals, points);
  place(launch.firsts, chunks << (launch.chunk_bits - 7));
  place(launch.firsts_before, chunks << (launch.chunk_bits - 7));
  place(launch.pieces, 2 * large_pillars);
  place(launch.large_pillars, large_pillars * (sizeof(LargePillar) + 4 * launch.large_values));
  launch.run_bytes = run_bytes(slice.dense);
  // The runs are not needed any more by the time of these.
  launch.summands = reinterpret_cast<float*>(launch.runs);
  launch.packed_starts = reinterpret_cast<std::uint32_t*>(launch.runs);
  return slice;
}

void Launcher::describe_clouds(const Batch& batch, const Slice& slice, cudaStream_t stream) {
  const Launch& launch = launch_;
  if (!launch.tables_inline) large_tables_.resize(launch.table_bytes);
  std::byte* const bytes = launch.tables_inline ? inline_tables_.bytes : large_tables_.data();
  std::byte* next = bytes;
  for (Source source : slice.sources) {
    source.first_point -= batch.starts[source.frame].point;
    source.first_field -= slice.fields.data() - batch.fields.data();
    if (source.transform != Source::no_transform) {
      source.transform -= slice.transforms.data() - batch.transforms.data();
    }
    std::memcpy(next, &source, sizeof source);
    next += sizeof source;
  }
  std::ranges::copy(std::as_bytes(slice.fields), bytes + launch.fields_at);
  std::ranges::copy(std::as_bytes(slice.transforms), bytes + launch.transforms_at);
  if (!launch.tables_inline) upload(bytes, launch.table_bytes, launch.tables, stream);
}

void Launcher::start(const Kernel& kernel, dim3 blocks, cudaStream_t stream,
                     void* second_argument) {
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, kernel.threads, kernel.shared_bytes,
                                  stream, &overlap,       overlaps_ ? 1U : 0U};
  std::array<void*, 2> arguments{&launch_, second_argument};
  check(cudaLaunchKernelExC(&config, kernel.function, arguments.data()), "starting to voxelize");
}

void Launcher::group(const Slice& slice, cudaStream_t stream) {
  const Launch& launch = launch_;
  const std::uint32_t chunks = std::max(1U, divide_up(slice.points, 1U << launch.chunk_bits));
  start(split_kernel(slice.dense, launch.chunk_bits == 11, launch.buckets_each),
        {chunks, launch.frames}, stream, &inline_tables_);
  start(group_kernel(slice.dense, !slice.busy || slice.points > 1536 * launch.buckets_each),
        {launch.buckets_each + 1, launch.frames}, stream);
}

void Launcher::consume(const Consumer& consumer, const Slice& slice, cudaStream_t stream) {
  Launch& launch = launch_;
  const std::uint32_t block_warps = consumer.kernel.threads / 32;
  // Long warps waste less, and short ones end sooner. Those of an encoder or a 3D grid have the
  // most to do for each point, and those that only write indices the least.
  const bool is_heavy = block_warps == 1 || !slice.dense;
  const std::uint32_t points_per_warp = slice.busy || consumer.space.bytes == 0 ? 256
                                        : is_heavy                              ? 56
                                                                                : 80;
  // A fixed shape is work for the whole GPU, however few the points.
  const std::uint32_t warps =
      std::max(divide_up(slice.points, points_per_warp), launch.format.fixed_shape ? 2048U : 1U);
  const std::uint32_t in_bucket =
      std::bit_ceil(std::max(divide_up(warps, launch.buckets_each), block_warps));
  launch.share_bits = std::bit_width(in_bucket) - 1;
  launch.space = consumer.space;
  launch.word_bytes = consumer.word_bytes;
  // Blocks past those take the pieces of large pillars, and complete the point map. A warp takes
  // one piece, unless more than half the points are in them.
  const std::uint32_t for_map = launch.finishes && launch.format.point_map
                                    ? divide_up(slice.points, 4 * consumer.kernel.threads)
                                    : 0;
  const std::uint32_t passes = launch.has_pieces ? consumer.piece_passes : 0;
  launch.pillar_blocks = in_bucket / block_warps * launch.buckets_each;
  launch.piece_blocks = passes == 0 ? 0
                                    : std::max(divide_up(pieces_of(slice.points), 2 * block_warps),
                                               divide_up(for_map, passes));
  const std::uint32_t blocks =
      launch.pillar_blocks + std::max(passes * launch.piece_blocks, for_map);
  start(consumer.kernel, {blocks, launch.frames}, stream, &encoder_);
}

void Launcher::enqueue(const Plan& plan, const Batch& batch, const Buffers& out,
                       std::size_t row_limit, cudaStream_t stream) {
  if (batch.frames() == 0) return;
  Launch& launch = launch_;
  launch.grid = plan.grid;
  launch.format = plan.format;
  launch.row_limit = row_limit;
  multiprocessors_ = multiprocessors(device_, stream);
  launch.needs_order = plan.encoder || plan.format.rows != Rows::none;
  launch.averaged = averaged_fields(plan.format);
  launch.large_values = launch.averaged + encoding_.large_maxima;
  launch.has_live_points = batch.has_live_points;
  launch.channels_last = plan.outputs.channels_last;
  launch.canvas_width = plan.spec.grid_size[0];
  launch.canvas_cells = plan.spec.grid_size[0] * plan.spec.grid_size[1];
  std::ranges::copy(plan.planes, launch.planes);
  launch.voxels = out.voxels.data();
  launch.coords = out.coords.data();
  launch.num_points = out.num_points.data();
  launch.features = plan.encoder && !out.features.empty() ? out.features.data() : nullptr;
  launch.canvas = plan.outputs.canvas && !plan.outputs.compact ? out.canvas.data() : nullptr;

  std::size_t bytes = 0;
  for (std::uint32_t frame = 0; frame < batch.frames();) {
    const Slice slice = take_slice(plan, batch, frame, nullptr);
    bytes = std::max(bytes, slice.workspace_bytes);
    frame = slice.end_frame;
  }
  std::byte* const memory = workspaces_.find({.scratch = bytes}, stream).scratch();

  const bool packs = plan.format.rows == Rows::packed;
  for (std::uint32_t frame = 0, count = 0; frame < batch.frames(); ++count) {
    const Slice slice = take_slice(plan, batch, frame, memory);
    launch.before = count == 0 ? nullptr : launch.after + (count + 1) % 2;
    launch.after += count % 2;
    launch.num_pillars = &out.num_pillars[frame];
    launch.point_to_pillar =
        plan.format.point_map ? out.point_to_pillar.data() + batch.starts[frame].point : nullptr;
    launch.stats = out.stats.empty() ? nullptr : &out.stats[frame];
    describe_clouds(batch, slice, stream);
    group(slice, stream);
    if (launch.canvas != nullptr) {
      const std::size_t values =
          std::size_t{launch.frames} * launch.canvas_cells * plan.format.features;
      start({clear_canvas_kernel(), 256},
            static_cast<unsigned>(values / values_per_clearing_block + 1), stream);
    }
    if (launch.has_pieces && launch.large_values != 0)
      start({large_means_kernel(), piece_points}, {pieces_of(slice.points), launch.frames}, stream);

    // Packed points follow in a second pass, since their places depend on all the counts.
    launch.writes_indices = true;
    launch.finishes = launch.stats != nullptr || plan.format.point_map || plan.format.fixed_shape ||
                      packs || slice.end_frame < batch.frames();
    if (packs) launch.format.rows = Rows::none;
    consume(plan.encoder ? encoding_ : emitter_for(launch.format), slice, stream);
    launch.writes_indices = launch.finishes = false;
    if (packs) {
      launch.format.rows = Rows::packed;
      start({packed_starts_kernel(), 512}, std::min(launch.points / 2048 + 1, 128U), stream);
      consume(emitter_for(launch.format), slice, stream);
    }
    frame = slice.end_frame;
  }
}

}  // namespace pillarize::cuda
