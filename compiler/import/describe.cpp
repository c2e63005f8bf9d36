// From elements to an `Algorithm`.
#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "compiler/import/algorithm.hpp"
#include "compiler/import/elements.hpp"

namespace tutti::msccl {
namespace {

using dsl::Code;
using dsl::Kind;

constexpr StepType step_types[] = {
    {.name = "s", .reads_source = true, .sends = true},
    {.name = "r", .receives = true, .writes_target = true},
    {.name = "rcs", .receives = true, .writes_target = true, .sends = true},
    {.name = "rrc", .receives = true, .reads_source = true, .combines = true, .writes_target = true},
    {.name = "rrs", .receives = true, .reads_source = true, .combines = true, .sends = true},
    {.name = "rrcs",
     .receives = true,
     .reads_source = true,
     .combines = true,
     .writes_target = true,
     .sends = true},
    {.name = "cpy", .reads_source = true, .writes_target = true},
    {.name = "re", .reads_source = true, .combines = true, .writes_target = true},
    {.name = "nop"},
};

/// The values of `coll`, in the spellings of MSCCL and of RCCL.
constexpr std::pair<std::string_view, Kind> collectives[] = {{"allreduce", Kind::allreduce},
                                                             {"allgather", Kind::allgather},
                                                             {"reduce_scatter", Kind::reduce_scatter},
                                                             {"reducescatter", Kind::reduce_scatter},
                                                             {"alltoall", Kind::alltoall},
                                                             {"broadcast", Kind::bcast},
                                                             {"reduce", Kind::reduce},
                                                             {"gather", Kind::gather},
                                                             {"scatter", Kind::scatter}};

constexpr std::array size_attributes{"i_chunks", "o_chunks", "s_chunks"};

Kind kind_of(const Element& algo) {
  const std::optional<std::string_view> coll = algo.find("coll");
  for (const auto& [name, kind] : collectives) {
    if (coll == name) return kind;
  }
  fail(Code::name, algo.place(),
       fmt::format(
           "{} what the algorithm must compute; name its collective with --kind",
           coll ? fmt::format("coll=\"{}\" does not say", printable(*coll)) : "no attribute `coll` says"));
}

const StepType& type_of(const Element& step) {
  const std::string_view name = step.text("type");
  const auto* type = std::ranges::find(step_types, name, &StepType::name);
  if (type != std::end(step_types)) return *type;
  if (name == "ra") fail(Code::name, step.place(), "MSCCL loads steps of type `ra`, but can't run them");
  fail(Code::name, step.place(),
       fmt::format("`{}` is no type of step; there are s, r, rcs, rrc, rrs, rrcs, cpy, re and nop",
                   printable(name)));
}

bool is_set(const Element& element, std::string_view flag) {
  return element.find(flag) && element.number(flag, 0, 1) == 1;
}

class Describer {
 public:
  explicit Describer(const Options& options) : options_(options) {}

  void visit(const Element& element) {
    switch (element.tag()) {
      case Tag::algo: return add_algo(element);
      case Tag::gpu: return add_gpu(element);
      case Tag::tb: return add_block(element);
      case Tag::step: return add_step(element);
      case Tag::copy: return add_copy(element);
    }
  }

  Algorithm finish() {
    for (int id = 0; id < algorithm_.size(); ++id) {
      const Gpu& gpu = algorithm_.gpus[id];
      if (gpu.place.file == nullptr)
        fail(Code::mismatch, algorithm_.place,
             fmt::format("`ngpus` is {}, but gpu {} is missing", algorithm_.size(), id));
      if (const auto gap = std::ranges::find(gpu.blocks, nobody); gap != gpu.blocks.end()) {
        fail(Code::mismatch, gpu.place,
             fmt::format("this gpu has tb {} but no tb {}", gpu.blocks.size() - 1, gap - gpu.blocks.begin()));
      }
    }
    return std::move(algorithm_);
  }

 private:
  void add_algo(const Element& algo) {
    algorithm_.place = algo.place();
    algorithm_.name = algo.find("name").value_or("");
    algorithm_.kind = options_.kind ? *options_.kind : kind_of(algo);
    const int size = algo.number("ngpus", 1, max_gpus);
    algorithm_.gpus.resize(size);
    const dsl::KindTraits& kind = dsl::traits(algorithm_.kind);
    algorithm_.root = kind.rooted ? options_.root : 0;
    if (algorithm_.root >= size)
      fail(Code::range, algo.place(), fmt::format("--root is {}, but `ngpus` is {}", algorithm_.root, size));
    const int chunks = algo.number("nchunksperloop", 1, max_chunks);
    const int rows = kind.input == dsl::Rows::per_rank || kind.output == dsl::Rows::per_rank ? size : 1;
    if (chunks % rows != 0) {
      fail(Code::mismatch, algo.place(),
           fmt::format("`nchunksperloop` is {}, which {} GPUs can't share evenly in this {}", chunks, size,
                       kind.name));
    }
    algorithm_.pieces = chunks / rows;
    count_buffer_chunks(algo, std::int64_t{size} * (algorithm_.chunks_in(Buffer::input) +
                                                    algorithm_.chunks_in(Buffer::output)));
    algorithm_.for_in_place = is_set(algo, "inplace");
    algorithm_.for_separate_buffers = is_set(algo, "outofplace") || !algorithm_.for_in_place;
    last_channel_ = algo.find("nchannels") ? algo.number("nchannels", 1, INT_MAX) - 1 : INT_MAX;
  }

  void add_gpu(const Element& element) {
    gpu_ = element.number("id", 0, algorithm_.size() - 1);
    Gpu& gpu = algorithm_.gpus[gpu_];
    if (gpu.place.file != nullptr)
      fail(Code::name, element.place(), fmt::format("gpu {} is defined twice", gpu_),
           {remark_at(gpu.place, "first here")});
    gpu.place = element.place();
    for (const Buffer buffer : {Buffer::input, Buffer::output, Buffer::scratch}) {
      const char* attribute = size_attributes.at(static_cast<std::size_t>(buffer));
      const int chunks = gpu.chunks.at(static_cast<std::size_t>(buffer)) =
          element.number(attribute, 0, max_chunks);
      if (buffer == Buffer::scratch) {
        count_buffer_chunks(element, chunks);
      } else if (chunks != 0 && chunks != algorithm_.chunks_in(buffer)) {
        fail(Code::mismatch, element.place(),
             fmt::format("`{}` is {}, but with this `nchunksperloop` and `ngpus`, {} has {} there", attribute,
                         chunks, dsl::traits(algorithm_.kind).name, algorithm_.chunks_in(buffer)));
      }
    }
  }

  void add_copy(const Element& element) {
    algorithm_.gpus[gpu_].copies.push_back(
        {.place = element.place(),
         .input = element.number("i_off", 0, algorithm_.chunks_in(Buffer::input) - 1),
         .output = element.number("o_off", 0, algorithm_.chunks_in(Buffer::output) - 1)});
  }

  void add_block(const Element& element) {
    const auto first_step = static_cast<int>(algorithm_.steps.size());
    const ThreadBlock block{.place = element.place(),
                            .gpu = gpu_,
                            .id = element.number("id", 0, max_blocks_per_gpu - 1),
                            .sends_to = element.number("send", nobody, algorithm_.size() - 1),
                            .receives_from = element.number("recv", nobody, algorithm_.size() - 1),
                            .channel = element.number("chan", 0, last_channel_),
                            .first_step = first_step,
                            .end_step = first_step};
    if (block.sends_to == gpu_ || block.receives_from == gpu_)
      fail(Code::range, block.place, fmt::format("gpu {} can't be its own peer", gpu_));
    std::vector<int>& by_id = algorithm_.gpus[gpu_].blocks;
    by_id.resize(std::max<std::size_t>(by_id.size(), block.id + 1), nobody);
    if (by_id[block.id] != nobody) {
      fail(Code::name, block.place, fmt::format("tb {} is defined twice", block.id),
           {remark_at(algorithm_.blocks[by_id[block.id]].place, "first here")});
    }
    by_id[block.id] = static_cast<int>(algorithm_.blocks.size());
    algorithm_.blocks.push_back(block);
  }

  void add_step(const Element& element) {
    ThreadBlock& block = algorithm_.blocks.back();
    const StepType& type = type_of(element);
    Step step{.place = element.place(),
              .type = &type,
              .block = static_cast<int>(algorithm_.blocks.size()) - 1,
              .awaited_block = element.number("depid", nobody, max_blocks_per_gpu - 1),
              .awaited_step = element.number("deps", nobody, max_steps),
              .announces = element.number("hasdep", 0, 1) == 1};
    // Only checked: steps run in the order in which they are written.
    static_cast<void>(element.number("s", 0, max_steps));
    if (type.reads_source || type.writes_target) step.count = element.number("cnt", 1, max_chunks);
    if (type.reads_source) step.source = first_chunk(element, "srcbuf", "srcoff", step.count);
    if (type.writes_target) step.target = first_chunk(element, "dstbuf", "dstoff", step.count);
    if (type.sends && block.sends_to == nobody)
      fail(Code::unmatched, step.place, "this step sends, but its tb has send=\"-1\"");
    if (type.receives && block.receives_from == nobody)
      fail(Code::unmatched, step.place, "this step receives, but its tb has recv=\"-1\"");
    if (type.combines && !dsl::traits(algorithm_.kind).reduces)
      fail(Code::type, step.place,
           fmt::format("this step reduces, but {} has no operator", dsl::traits(algorithm_.kind).name));
    step_chunks_ += step.count;
    if (++block.end_step > max_steps || step_chunks_ > max_chunks) {
      fail(Code::limit, step.place,
           fmt::format("this goes beyond the limit of {} steps that move {} chunks in all", max_steps,
                       max_chunks));
    }
    algorithm_.steps.push_back(step);
  }

  [[nodiscard]] Chunk first_chunk(const Element& step, const char* buffer_attribute,
                                  const char* offset_attribute, int count) const {
    const std::string_view letter = step.text(buffer_attribute);
    const std::size_t buffer =
        letter.size() == 1 ? std::string_view{"ios"}.find(letter) : std::string_view::npos;
    if (buffer == std::string_view::npos)
      fail(Code::name, step.place(),
           fmt::format("`{}` is `{}`, but it takes i, o or s", buffer_attribute, printable(letter)));
    const Chunk first{static_cast<Buffer>(buffer), step.number(offset_attribute, 0, max_chunks)};
    const Gpu& gpu = algorithm_.gpus[gpu_];
    if (first.index + count <= gpu.chunks.at(buffer)) return first;
    fail(
        Code::range, step.place(),
        fmt::format("this step reaches {}, which is out of bounds", to_text(first + (count - 1))),
        {remark_at(gpu.place, fmt::format("`{}` is {}", size_attributes.at(buffer), gpu.chunks.at(buffer)))});
  }

  void count_buffer_chunks(const Element& element, std::int64_t more) {
    buffer_chunks_ += more;
    if (buffer_chunks_ > max_chunks)
      fail(Code::limit, element.place(),
           fmt::format("the GPUs' buffers go beyond the limit of {} chunks in all", max_chunks));
  }

  const Options& options_;
  Algorithm algorithm_;
  int gpu_ = 0;
  int last_channel_ = 0;
  std::int64_t buffer_chunks_ = 0;
  std::int64_t step_chunks_ = 0;
};

}  // namespace

Algorithm describe(const dsl::Source& xml, const Options& options) {
  Describer describer(options);
  read_elements(xml, [&](const Element& element) { describer.visit(element); });
  return describer.finish();
}

}  // namespace tutti::msccl
