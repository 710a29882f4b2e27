#include "generate/replies.h"

#include <algorithm>
#include <map>

#include "base/threads.h"
#include "generate/reply_cutter.h"

namespace trireme {

// Follows one reply as its tokens come.
class Replier::Reader {
 public:
  // The prompt goes through the stream too, since a tokenizer may drop the space that starts a text.
  Reader(Inputs& inputs, const Prompt& prompt, const Options& options, Reply& reply)
      : format_(prompt.is_chat ? inputs.chat_format() : nullptr),
        on_text_(options.on_text),
        reply_(reply),
        stream_(inputs.tokenizer()),
        cutter_(format_ != nullptr ? format_->end_texts() : std::span<const std::string>()) {
    for (const int32_t id : prompt.ids) stream_.push(id);
    if (format_ != nullptr) end_ids_ = format_->end_ids();
  }

  void push(int32_t id, std::span<const int32_t> stop_ids) {
    if (std::ranges::count(stop_ids, id) + std::ranges::count(end_ids_, id) > 0) {
      reply_.end_id = id;
    } else {
      reply_.ids.push_back(id);
      take(stream_.push(id));
    }
    reply_.has_ended = reply_.end_id || cutter_.has_ended();
  }

  void finish() {
    take(stream_.finish());
    emit(cutter_.finish());
  }

 private:
  void take(const std::string& piece) { emit(format_ != nullptr ? cutter_.push(piece) : piece); }
  void emit(const std::string& text) {
    reply_.text += text;
    if (on_text_) on_text_(text);
  }

  const ChatFormat* format_;
  const std::function<void(std::string_view)>& on_text_;
  Reply& reply_;
  StreamDecoder stream_;
  ReplyCutter cutter_;
  std::vector<int32_t> end_ids_;
};

// Training ends samples with the tokenizer's EOS; a published model may list others.
Replier::Replier(Inputs& inputs) : inputs_(inputs), stop_ids_(inputs.stop_ids()) {
  if (const auto eos = inputs.tokenizer().eos()) stop_ids_.push_back(*eos);
}

std::vector<Reply> Replier::reply(Decoder& decoder, std::span<const Prompt> prompts, const Options& options,
                                  Share share) {
  const auto [first, last] = share_of(std::ssize(prompts) * options.samples, 1, share.index, share.count);
  std::vector<Decoder::Request> requests;
  for (int64_t i = first; i < last; ++i) {
    const std::vector<int32_t>& ids = prompts[i / options.samples].ids;
    requests.push_back({ids, std::min(options.max_tokens, inputs_.architecture().max_positions - std::ssize(ids)),
                        options.noise.fork(options.first_prompt + i / options.samples).fork(i % options.samples)});
  }
  std::vector<Reply> replies(requests.size());
  std::map<size_t, Reader> under_way;
  double finished = 0;
  const auto on_token = [&, first_reply = first](size_t i, int32_t id) {
    Reply& reply = replies[i];
    const Prompt& prompt = prompts[(first_reply + i) / options.samples];
    Reader& reader = under_way.try_emplace(i, inputs_, prompt, options, reply).first->second;
    reader.push(id, stop_ids_);
    if (!reply.has_ended && std::ssize(reply.ids) < requests[i].max_tokens) return std::optional(id);
    reader.finish();
    under_way.erase(i);
    if (options.on_progress) options.on_progress(++finished / static_cast<double>(replies.size()));
    return std::optional<int32_t>();
  };
  decoder.generate(requests, options.sampling, on_token, options.reuses_prompts);
  return replies;
}

std::vector<Reply> Replier::reply_together(Decoder& decoder, std::span<const Prompt> prompts, const Options& options,
                                           const Ranks& ranks, Share share) {
  std::vector<Reply> own = reply(decoder, prompts, options, share);
  if (share.count == 1) return own;
  const MeshPoint& here = decoder.placement().mesh().here();
  JsonValue sent = JsonValue::array();
  for (const Reply& reply : here.tensor == 0 && here.stage == 0 ? std::span(own) : std::span<Reply>())
    sent.push_back(JsonValue::array({reply.text, reply.ids, reply.end_id.value_or(-1), reply.has_ended}));
  // The shares lie in the order of the ranks that answer for them.
  std::vector<Reply> all;
  for (const std::string& text : ranks.world().exchange(json_text(sent))) {
    for (const JsonValue& each : JsonValue::parse(text)) {
      Reply& reply = all.emplace_back();
      each[0].get_to(reply.text);
      each[1].get_to(reply.ids);
      if (each[2] >= 0) reply.end_id = each[2].get<int32_t>();
      each[3].get_to(reply.has_ended);
    }
  }
  return all;
}

std::vector<double> score_together(const std::optional<Scorer>& scorer, std::span<const Prompt> prompts,
                                   std::span<const Reply> replies, const Ranks& ranks) {
  const std::string scores = ranks.from_leader([&] {
    std::vector<Scorer::Case> cases;
    for (size_t i = 0; i < replies.size(); ++i)
      cases.push_back({prompts[i / (replies.size() / prompts.size())], replies[i].text, replies[i].has_ended});
    return json_text(scorer->score(cases));
  });
  return JsonValue::parse(scores).get<std::vector<double>>();
}

}  // namespace trireme
