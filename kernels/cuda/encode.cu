#include "cuda/consumer.cuh"

// The consumer that runs the encoder: rule 9 of the contract. A pillar's rows are its points, and
// then a row of zeros if it has padding. Each lane holds the weights of one or two outputs in
// registers, and the warp goes through the rows together, so a maximum needs no other lane. A
// block is one warp. Each piece of a large pillar has a block for each layer, since a layer needs
// the maxima of the one before over all the pieces.

namespace pillarize::cuda {
namespace {

/// A matrix applied to the rows of the pillars in hand. Its arrays are offsets into shared memory.
struct Product {
  DeviceLayer layer;
  /// The row of the layer's weights for its first input.
  std::uint32_t first_weight;
  /// [rows, in_pitch].
  std::uint32_t in, in_pitch;
  /// [pillars, width], in place of the bias, or 0.
  std::uint32_t starts;
  /// [rows, out_pitch]. If the pitch is not the width, it only holds unfinished sums.
  std::uint32_t out, out_pitch;
  /// [pillars, width], or 0 if the sums are wanted as they are, with no ReLU.
  std::uint32_t pooled;
  /// Whether `pooled` has the maximum of earlier windows.
  bool resumes;
  /// Of the lane's pillar: its first row, and above 16 bits their number.
  std::uint32_t rows;
  std::uint32_t first_lane, end_lane;
  /// Whether this is the last layer, and whether its maxima are to be written as the features.
  bool is_last, writes;
};

template <std::uint32_t count>
struct alignas(4 * count) Floats {
  float values[count];
};

template <std::uint32_t count>
__device__ __forceinline__ Floats<count> load_global(const Floats<count>* at) {
  if constexpr (count == 1) {
    return {__ldg(at->values)};
  } else {
    const float2 two = __ldg(reinterpret_cast<const float2*>(at));
    return {two.x, two.y};
  }
}

/// Where the features of the lanes' pillars go.
class FeatureWriter {
 public:
  __device__ __forceinline__ FeatureWriter(const Launch& launch, std::int32_t row, Cell cell)
      : launch_(launch), row_(row) {
    const std::size_t in_frame = cell.y * launch.canvas_width + cell.x;
    const std::size_t frame_start =
        std::size_t{(launch.first_frame + blockIdx.y) * launch.canvas_cells} *
        launch.format.features;
    in_canvas_ = frame_start + in_frame * (launch.channels_last ? launch.format.features : 1);
  }

  /// Writes this lane's features of a pillar, from number `first` on. The whole warp calls it.
  template <std::uint32_t count>
  __device__ __forceinline__ void write(std::uint32_t pillar, std::uint32_t first,
                                        const Floats<count>& features) const {
    const std::uint32_t width = launch_.format.features;
    const std::int32_t row = __shfl_sync(all_lanes, row_, pillar);
    const std::size_t in_canvas = __shfl_sync(all_lanes, in_canvas_, pillar);
    if (row < 0 || first >= width) return;
    if (launch_.features != nullptr)
      store(launch_.features, std::size_t{static_cast<std::uint32_t>(row)} * width + first, 1,
            first, features);
    const std::uint32_t step = launch_.channels_last ? 1 : launch_.canvas_cells;
    if (launch_.canvas != nullptr)
      store(launch_.canvas, in_canvas + std::size_t{first} * step, step, first, features);
  }

 private:
  template <std::uint32_t count>
  __device__ __forceinline__ void store(std::byte* array, std::size_t at, std::uint32_t step,
                                        std::uint32_t first, const Floats<count>& features) const {
    const Format& format = launch_.format;
    if (count == 2 && step == 1 && format.half && format.features % 2 == 0) {
      *reinterpret_cast<std::uint32_t*>(array + 2 * at) =
          to_halves(features.values[0], features.values[count - 1]);
      return;
    }
    store_value(format.half, array, at, features.values[0]);
    if (count == 2 && first + 1 < format.features)
      store_value(format.half, array, at + step, features.values[count - 1]);
  }

  const Launch& launch_;
  std::int32_t row_;
  std::size_t in_canvas_;
};

/// Takes `depth` inputs from `first_input` on, for the 32 x `each` outputs from `first_output` on.
template <std::uint32_t depth, std::uint32_t each>
__device__ __forceinline__ void multiply(const Product& product, const FeatureWriter& writer,
                                         std::uint32_t first_input, std::uint32_t first_output) {
  using Ours = Floats<each>;
  const std::uint32_t inputs = product.layer.inputs, width = product.layer.width;
  const std::uint32_t output = first_output + each * lane();
  const float* const column =
      product.layer.weights + first_output * (1 + 2 * inputs) + each * lane();
  const auto* const first =
      reinterpret_cast<const Ours*>(column + (product.first_weight + first_input) * 64);
  Ours weights[depth];
#pragma unroll
  for (std::uint32_t k = 0; k < depth; ++k) weights[k] = load_global(first + k * (64 / each));
  const Ours bias = load_global(reinterpret_cast<const Ours*>(column));
  const bool continues = first_input != 0, finishes = first_input + depth >= inputs;
  const bool rectifies = finishes && product.pooled != 0;
  const bool stores = !finishes || product.out_pitch == width;
  const std::uint32_t first_in = product.in + 4 * first_input, in_step = 4 * product.in_pitch;
  const std::uint32_t first_out =
                          product.out + 4 * (product.out_pitch == width ? output : each * lane()),
                      out_step = 4 * product.out_pitch;

  std::uint32_t at = 4 * output;
#pragma unroll 1
  for (std::uint32_t pillar = product.first_lane; pillar < product.end_lane;
       ++pillar, at += 4 * width) {
    const std::uint32_t rows = __shfl_sync(all_lanes, product.rows, pillar);
    const Ours start = product.starts != 0 ? *dynamic_shared<Ours>(product.starts + at) : bias;
    std::uint32_t in = first_in + rows % 65536 * in_step, out = first_out + rows % 65536 * out_step;
    Ours best = rectifies && product.resumes ? *dynamic_shared<Ours>(product.pooled + at) : Ours{};
    // Two rows at a time, so that their multiply-adds overlap. The second may be the first again.
#pragma unroll 1
    for (std::int32_t left = rows >> 16U; left > 0;
         left -= 2, in += 2 * in_step, out += 2 * out_step) {
      const std::uint32_t ins[2] = {in, left > 1 ? in + in_step : in},
                          outs[2] = {out, left > 1 ? out + out_step : out};
      Ours sums[2] = {start, start};
      if (continues)
        sums[0] = *dynamic_shared<Ours>(outs[0]), sums[1] = *dynamic_shared<Ours>(outs[1]);
#pragma unroll
      for (std::uint32_t k = 0; k < depth; k += 4) {
        const Floats<4> four[2] = {dynamic_shared<Floats<4>>(ins[0])[k / 4],
                                   dynamic_shared<Floats<4>>(ins[1])[k / 4]};
#pragma unroll
        for (std::uint32_t j = 0; j < 8 * each; ++j) {
          float& sum = sums[j % 2].values[j / 2 % each];
          sum = __fmaf_rn(weights[k + j / 2 / each].values[j / 2 % each],
                          four[j % 2].values[j / 2 / each], sum);
        }
      }
#pragma unroll
      for (std::uint32_t j = 0; j < 2 * each; ++j) {
        // The instruction passes over NaN, and takes +0.0 for greater than -0.0.
        float& sum = sums[j % 2].values[j / 2];
        best.values[j / 2] = fmaxf(best.values[j / 2], sum);
        if (rectifies) sum = fmaxf(sum, 0.0F);
      }
      if (stores)
        *dynamic_shared<Ours>(outs[0]) = sums[0], *dynamic_shared<Ours>(outs[1]) = sums[1];
    }
    // The last layer's maximum is kept only for the later windows of a lone pillar.
    if (rectifies && (!product.is_last || pillar == product.first_lane))
      *dynamic_shared<Ours>(product.pooled + at) = best;
    if (rectifies && product.writes) writer.write(pillar, output, best);
  }
}

/// Without `deep`, no layer has more than 16 inputs, and far fewer registers do.
template <bool deep>
__device__ __forceinline__ void multiply(const Product& product, const FeatureWriter& writer) {
#pragma unroll 1
  for (std::uint32_t output = 0; output < product.layer.width; output += 64) {
#pragma unroll 1
    for (std::uint32_t input = 0; input < product.layer.inputs; input += held_inputs) {
      const auto with_depth = [&]<std::uint32_t depth>() {
        product.layer.width == 32 ? multiply<depth, 1>(product, writer, input, output)
                                  : multiply<depth, 2>(product, writer, input, output);
      };
      const std::uint32_t left = product.layer.inputs - input;
      if (left == 12) {
        with_depth.template operator()<12>();
      } else if (!deep || left == 16) {
        with_depth.template operator()<16>();
      } else {
        with_depth.template operator()<held_inputs>();
      }
    }
  }
  __syncwarp();
}

template <std::uint32_t known, bool deep, bool pieces>
class PillarEncoder {
 public:
  __device__ __forceinline__ PillarEncoder(const Launch& launch, const DeviceEncoder& encoder)
      : launch_(launch), encoder_(encoder), reader_(launch) {}

  __device__ __forceinline__ void run() {
    // A large pillar would count among the rows, though it is no work for these warps.
    if (pieces && launch_.has_pieces) {
      reader_.share_by_pillars(1);
    } else {
      reader_.share_by_rows();
    }
    const bool is_piece = reader_.takes_pieces();
    const std::uint32_t window = launch_.space.window;
    const std::uint32_t first_layer =
        is_piece ? (blockIdx.x - launch_.pillar_blocks) / launch_.piece_blocks : 0;
    const std::uint32_t end_layer = is_piece ? first_layer + 1 : encoder_.count;
    while (reader_.next(launch_.format.capped, true)) {
      const FeatureWriter writer(launch_, reader_.row(), reader_.cell());
      const std::uint32_t first = reader_.first_point();
      // Only a lone window still has the values of the layer before.
      const bool again = reader_.points() > window;
      if (first_layer != 0) fetch_maxima(first_layer);
#pragma unroll 1
      for (std::uint32_t layer = first_layer; layer < end_layer; ++layer) {
#pragma unroll 1
        for (std::uint32_t start = first; start < reader_.end_point(); start += window) {
          if (layer == 0 || again) prepare_rows(start, layer == first_layer && start == first);
          // Step 2 l - 1 takes layer l's pooled inputs, and step 2 l its rows' own.
#pragma unroll 1
          for (std::uint32_t step = again || layer == 0 ? 0 : 2 * layer - 1; step <= 2 * layer;
               ++step) {
            if (step % 2 == 1 && (start != first || (step + 1 < 2 * layer && !is_piece))) continue;
            multiply<deep>(product_for(step, start != first || step < 2 * layer), writer);
          }
        }
      }
      if (is_piece) add_maxima(first_layer, writer);
    }
    reader_.finish();
  }

 private:
  /// Waits until all the pieces have been through the layers before `end`, and takes their maxima.
  /// Those layers' blocks come earlier in the grid, so they have all started.
  __device__ __forceinline__ void fetch_maxima(std::uint32_t end) const {
    LargePillar& large = reader_.large();
    while (*static_cast<volatile std::uint32_t*>(&large.encoded) <
           end * pieces_of(reader_.points())) {
    }
    __threadfence();
#pragma unroll 1
    for (std::uint32_t l = 0; l < end; ++l) {
      const DeviceLayer& layer = encoder_.layers[l];
#pragma unroll 1
      for (std::uint32_t output = lane(); output < layer.width; output += 32)
        dynamic_shared<float>(layer.pooled)[output] =
            __ldcg(large.values() + layer.large_maxima + output);
    }
    __syncwarp();
  }

  /// Joins the piece's maxima to those of its pillar. The last piece of all writes the features.
  __device__ __forceinline__ void add_maxima(std::uint32_t l, const FeatureWriter& writer) const {
    const DeviceLayer& layer = encoder_.layers[l];
    LargePillar& large = reader_.large();
    float* const maxima = large.values() + layer.large_maxima;
    // Floats that are not negative have the order of their bits.
#pragma unroll 1
    for (std::uint32_t output = lane(); output < layer.width; output += 32) {
      atomicMax(reinterpret_cast<std::uint32_t*>(maxima + output),
                dynamic_shared<std::uint32_t>(layer.pooled)[output]);
    }
    __threadfence();
    __syncwarp();
    const std::uint32_t all = encoder_.count * pieces_of(reader_.points());
    if (!__any_sync(all_lanes, lane() == 0 && atomicAdd(&large.encoded, 1) + 1 == all)) return;
    __threadfence();
#pragma unroll 1
    for (std::uint32_t output = lane(); output < layer.width; output += 32)
      writer.write(0, output, Floats<1>{__ldcg(maxima + output)});
  }

  __device__ __forceinline__ std::uint32_t zero_rows_before() const {
    return launch_.format.capped ? lane() - reader_.first() : 0;
  }

  __device__ __forceinline__ void prepare_rows(std::uint32_t start, bool first) {
    const std::uint32_t pitch = 4 * encoder_.layers[0].inputs;
#pragma unroll 1
    for (std::uint32_t at = 16 * lane(); at < (launch_.space.window + 1) * pitch; at += 16 * 32) {
      *reinterpret_cast<uint4*>(reader_.slots() + at) = {};
    }
    __syncwarp();
    if (first) reader_.find_xyz_means();
    reader_.load_window(start);
    reader_.write_channels(false, zero_rows_before() * pitch, pitch);
  }

  __device__ __forceinline__ Product product_for(std::uint32_t step, bool resumes) const {
    const std::uint32_t l = (step + 1) / 2;
    const DeviceLayer& layer = encoder_.layers[l];
    const DeviceLayer& before = encoder_.layers[l == 0 ? 0 : l - 1];
    Product product{.layer = layer,
                    .first_weight = 1,
                    .in_pitch = l == 0 ? layer.inputs : before.width,
                    .out_pitch = layer.width,
                    .resumes = resumes,
                    .first_lane = reader_.first(),
                    .end_lane = reader_.end()};
    if (step % 2 == 1) {
      product.first_weight += layer.inputs;
      product.in = before.pooled;
      product.out = layer.partial_sums;
      // They are like the rows of one pillar.
      product.rows = (reader_.end() - reader_.first()) << 16U;
      product.end_lane = product.first_lane + 1;
      return product;
    }
    const bool padded = launch_.format.capped && reader_.count() < launch_.format.max_points;
    product.in = l == 0 ? launch_.space.slots : before.values;
    product.starts = l == 0 ? 0 : layer.partial_sums;
    product.out = layer.values;
    // No layer reads the last one's rows.
    product.is_last = l + 1 == encoder_.count;
    if (product.is_last) product.out_pitch = last_sums_pitch;
    product.writes = product.is_last && !reader_.is_large();
    product.pooled = layer.pooled;
    product.rows = (reader_.start_in_window() + zero_rows_before()) |
                   (reader_.count_in_window() + padded) << 16U;
    return product;
  }

  const Launch& launch_;
  const DeviceEncoder& encoder_;
  PillarReader<known, pieces> reader_;
};

template <std::uint32_t known, bool deep, bool pieces>
__global__ void __launch_bounds__(32, deep ? 12 : 16)
    encode(const __grid_constant__ Launch launch, const __grid_constant__ DeviceEncoder encoder) {
  PillarEncoder<known, deep, pieces>(launch, encoder).run();
}

/// It runs beside the grouping, whose first kernel has already waited for all earlier work.
__global__ void clear_canvas(const __grid_constant__ Launch launch) {
  let_next_kernel_start();
  const std::size_t bytes =
      std::size_t{launch.canvas_cells} * launch.format.features * (launch.format.half ? 2 : 4);
  clear(launch.canvas + launch.first_frame * bytes, launch.frames * bytes);
  // The encoder waits only for this kernel, which must therefore not end before the grouping.
  if (blockIdx.x == 0) wait_for_earlier_work();
}

}  // namespace

const void* encode_kernel(std::uint32_t known_fields, bool deep, bool pieces) {
  const auto choose = [&]<std::uint32_t known>() {
    return pieces ? encode<known, true, true>
           : deep ? encode<known, true, false>
                  : encode<known, false, false>;
  };
  return reinterpret_cast<const void*>(known_fields == 4   ? choose.operator()<4>()
                                       : known_fields == 5 ? choose.operator()<5>()
                                                           : encode<0, true, true>);
}

const void* clear_canvas_kernel() { return reinterpret_cast<const void*>(clear_canvas); }

}  // namespace pillarize::cuda
