// What generates and scores: `generate --input`, eval.score and GRPO. tests/step holds GRPO's arithmetic to TRL.

#include "cli/objective_goldens.h"
#include "generate/scorer.h"

namespace trireme::test {
namespace {

double score_of(const ScorerSpec& spec, std::string_view response, const std::string& answer) {
  const Prompt prompt{.answer = answer};
  return Scorer(spec, "test").score(std::vector<Scorer::Case>{{prompt, response, true}})[0];
}

TEST(Scorers, FinalNumberIsTheMarkedOneOrElseTheLast) {
  const ScorerSpec spec{.kind = ScorerSpec::Kind::kFinalNumber};
  for (const char* right :
       {"3 and 1,250.", "It costs $1250.00", "#### 1250\nNext: 7", "\\boxed{1250} in 3 days", "8-1250"})
    EXPECT_EQ(score_of(spec, right, "5 + 1245 = 1250\n#### 1,250"), 1) << right;
  for (const char* wrong : {"", "none", "-1250", "1250 or 4", "1.250", "12,50"})
    EXPECT_EQ(score_of(spec, wrong, "1250"), 0) << wrong;
  for (const char* half : {"so -.5", "-1/2", "\\boxed{-\\dfrac{2}{4}}", "\\frac{-1}{2}"})
    EXPECT_EQ(score_of(spec, half, "-0.5"), 1) << half;
  for (const char* other : {"\\boxed{\\frac{1}{3}}", "\\boxed{1}", "\\boxed{\\frac{1}{2}\\pi}", "\\boxed{1/2, 3}", "2"})
    EXPECT_EQ(score_of(spec, other, "\\boxed{\\frac{1}{2}}"), 0) << other;
}

TEST(Scorers, ARegexsGroupIsHeldAgainstTheAnswer) {
  const ScorerSpec grouped{.kind = ScorerSpec::Kind::kRegex, .regex = "is ([A-D])"};
  EXPECT_EQ(score_of(grouped, "it is A; no, it is C", "C"), 1);
  EXPECT_EQ(score_of(grouped, "it is A", "it is C"), 0);
  EXPECT_EQ(score_of({.kind = ScorerSpec::Kind::kExact}, " yes\n", "yes"), 1);
  EXPECT_TRUE(refuses([] { Scorer({.kind = ScorerSpec::Kind::kRegex, .regex = "(a"}, "--score"); }, {"--score", "(a"}));
}

class Scoring : public ObjectiveGoldens {
 protected:
  Outcome generate(const Words& more, const std::string& model = golden("objectives/decoder")) const {
    return run(Words{"generate", model, "--tokenizer=" + golden("tokenizers/byte_fallback").string(),
                     "--precision=fp32", "--max-tokens=6", "--json"} +
               more);
  }
  Words scored_by(const std::string& script) const {
    folder_.write("score.sh", script);
    return {"objective.reward={command: [sh, score.sh], timeout: 2}", "checkpoint.every=100ba"};
  }

  fs::path rows_ = folder_.write("rows.csv", "id,prompt,answer\n1,the cat,7\n2,a red dog is in the,12\n3,7,7\n");
};

TEST_F(Scoring, RowsComeBackInOrderAndTheSameOnAnyNumberOfRanks) {
  const Words sampling = {"--input=rows.csv", "--samples=3", "--temperature=1", "--score={regex: '[a-m]'}"};
  const Outcome alone = generate(sampling);
  ASSERT_TRUE(alone.exited(0, {"9 replies", "mean score"}));
  const std::vector<Json> rows = json_lines(alone.out);
  ASSERT_EQ(rows.size(), 9);
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(rows[i]["id"].string(), std::to_string(i / 3 + 1));
    EXPECT_EQ(rows[i]["finish"].string(), "length");
    EXPECT_EQ(rows[i]["score"].number(),
              rows[i]["response"].string().find_first_of("abcdefghijklm") != std::string::npos);
  }
  EXPECT_NE(rows[0]["response"].string(), rows[1]["response"].string());
  EXPECT_EQ(generate(sampling + Words{"--ranks=2"}).out, alone.out);

  const Json likeliest = json_lines(generate({"--input=rows.csv", "--temperature=0"}).out).at(1);
  EXPECT_EQ(generate({"--prompt=a red dog is in the", "--temperature=0"}).json()["text"].string(),
            likeliest["response"].string());
}

TEST_F(Scoring, ItsOutputTrainsOnlyOnRepliesThatEndedAndScored) {
  folder_.write("kept.jsonl", R"({"prompt": "a", "answer": "7", "response": "cat 7", "finish": "eos", "score": 1}
{"prompt": "a", "answer": "7", "response": "dog", "finish": "eos", "score": 0}
{"prompt": "a", "answer": "7", "response": "river 7", "finish": "length", "score": 1}
)");
  const Outcome shown = run(job("dpo_sigmoid", "data") +
                            Words{"objective.name=auto", "data.train=kept.jsonl", "data.eval=null", "--json"});
  ASSERT_TRUE(shown.exited(0));
  EXPECT_EQ(json_lines(shown.out).size(), 1);
  for (const char* named : {"data.columns={prompt: prompt, response: answer}", "data.columns.text=prompt",
                            "data.template.prompt='{prompt}'", "data.template.row={{ {'text': answer} | tojson }}"}) {
    EXPECT_EQ(run(job("dpo_sigmoid", "data") +
                  Words{"objective.name=auto", "data.train=kept.jsonl", "data.eval=null", "--json", named})
                  .out,
              shown.out)
        << named;
  }
}

TEST_F(Scoring, ARowKeepsItsOwnColumnsAndSaysWhatItWasAskedWith) {
  folder_.write("rated.jsonl", R"({"question": "a", "response": "b", "score": 4, "finish": "May"})");
  const Json row = generate({"--input=rated.jsonl", "--system=the cat",
                             "--chat-template=" + golden("objectives/chat.jinja").string()})
                       .json();
  EXPECT_EQ(row["reference"].string(), "b");
  EXPECT_EQ(row["input_score"].integer(), 4);
  EXPECT_EQ(row["input_finish"].string(), "May");
  EXPECT_EQ(row["system"].string(), "the cat");
  EXPECT_FALSE(row["score"]);
}

TEST_F(Scoring, ASignalWhileTheScorerRunsIsAStopAndNoFault) {
  Words job = grpo_job() + scored_by("kill -TERM $PPID; exec sleep 60");
  job.emplace_back("objective.reward={command: [sh, score.sh]}");
  EXPECT_TRUE(run(job).exited(75, {"SIGTERM", "resumes"}));
}

TEST_F(Scoring, ARunAndItsCheckpointGenerateAsItsExportDoes) {
  ASSERT_TRUE(run(job("dpo_sigmoid") + Words{"optimizer.lr=1e6", "checkpoint.every=1ba"}).exited(0));
  const Outcome exported = generate({"--input=rows.csv"}, "out/model");
  ASSERT_TRUE(exported.exited(0));
  EXPECT_NE(generate({"--input=rows.csv"}).out, exported.out);
  for (const char* model : {"out", "out/checkpoints/update-00000003"})
    EXPECT_EQ(generate({"--input=rows.csv"}, model).out, exported.out);
}

TEST_F(Scoring, ToolsReachTheTemplate) {
  folder_.write("chats.jsonl", R"({"messages": [{"role": "user", "content": "a"}]})");
  folder_.write("tools.json", R"([{"type": "function", "function": {"name": "river"}}])");
  folder_.write("chat.jinja",
                "{% if tools %}{{ raise_exception('offered ' ~ tools[0].function.name) }}{% endif %}"
                "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}");
  const Words chat = {"--input=chats.jsonl", "--chat-template=chat.jinja"};
  EXPECT_TRUE(generate(chat).exited(0));
  EXPECT_TRUE(generate(chat + Words{"--tools=tools.json"}).exited(2, {"offered river"}));
  folder_.write("chat.jinja", read_file(golden("objectives/chat.jinja")));
  EXPECT_TRUE(generate(chat + Words{"--tools=tools.json"}).exited(2, {"no place for tools"}));
}

TEST_F(Scoring, TheBestCheckpointAndPatienceGoByTheScore) {
  // Its calls give 1, 3, 2, 2 and so on.
  folder_.write("score.sh", "echo >> calls; set -- 1 3 2 2 9 9; shift $(($(wc -l < calls) - 1)); sed \"s/.*/$1/\"");
  const Words scoring = {"objective.name=auto",
                         "data.train=rows.csv",
                         "data.eval=rows.csv",
                         "data.columns={prompt: prompt, response: answer}",
                         "eval.score={command: [sh, score.sh]}",
                         "eval.max_tokens=3",
                         "eval.every=1ba",
                         "eval.patience=2",
                         "checkpoint.keep_best=true",
                         "train.duration=6ba"};
  ASSERT_TRUE(run(job("dpo_sigmoid") + scoring)
                  .exited(0, {"token accuracy", "score 3", "the cat", "2 evaluations brought no gain"}));
  EXPECT_EQ(events("step").size(), 4);
  EXPECT_EQ(events("eval")[1]["answers"].items()[0]["prompt"].string(), "the cat");
  EXPECT_EQ(status()["eval_score"].number(), 3);
  EXPECT_EQ(status()["model_update"].integer(), 2);
  EXPECT_TRUE(mentions(read_file(folder_ / "out/report.html"), {"a red dog is in the"}));
}

TEST_F(Scoring, GrpoRaisesTheRewardAndTrainsAlikeInEveryLayout) {
  for (const Words& form : {Words{}, Words{"model.lora={}", "objective.beta=0.1"}}) {
    ASSERT_TRUE(run(grpo_job("one") + form + Words{"--overwrite=always"}).exited(0));
    for (const Words& layout :
         {Words{"--ranks=2", "parallel.zero=3"}, Words{"--ranks=4", "parallel.tensor=2", "parallel.pipeline=2"}}) {
      ASSERT_TRUE(run(grpo_job() + form + layout + Words{"--overwrite=always"}).exited(0));
      for (const char* key : {"reward", "grad_norm"})
        EXPECT_NEAR(events("step").at(2)[key].number(), events("step", "one").at(2)[key].number(), 1e-5) << key;
    }
  }
  const Words learning = {"objective.reward={regex: '^[^e]*e'}",
                          "optimizer.lr=0.03",
                          "optimizer.eps=1e-8",
                          "optimizer.betas=[0.9, 0.99]",
                          "objective.generations=16",
                          "train.duration=40ba",
                          "--overwrite=always"};
  ASSERT_TRUE(run(grpo_job() + learning).exited(0));
  EXPECT_LT(events("step").front()["reward"].number(), 0.5);
  EXPECT_GT(events("step").back()["reward"].number(), 0.9);
}

TEST_F(Scoring, AScorerThatFailsLosesNothingAndTheResumeHasTheSameBits) {
  const std::string sound = "awk '{ print length($0) % 3 }'";
  ASSERT_TRUE(run(grpo_job("whole") + scored_by(sound) + Words{"objective.beta=0.1"}).exited(0));
  const std::pair<const char*, const char*> failures[] = {{"echo 'no such judge' >&2; exit 3", "no such judge"},
                                                          {"exec sleep 60", "2 s"},
                                                          {"sed 's/.*/nan/'; exit", "nan"},
                                                          {"echo 1; exit", "1 score"}};
  for (const auto& [failure, message] : failures) {
    fs::remove_all(folder_ / "out");
    folder_.write("calls", "");
    const Words job =
        grpo_job() +
        scored_by("echo >> calls; if [ $(wc -l < calls) = 3 ]; then " + std::string(failure) + "; fi; " + sound) +
        Words{"objective.beta=0.1"};
    ASSERT_TRUE(run(job).exited(4, {"objective.reward", message, "nothing lost"}));
    EXPECT_EQ(status()["cause_id"].string(), "scorer-failed");
    ASSERT_TRUE(run(job).exited(0, {"resuming"}));
    EXPECT_EQ(weights(), weights("whole"));
  }
}

TEST_F(Scoring, TextReachesAScorerOnlyAsData) {
  folder_.write("odd.jsonl", R"x({"prompt": "$(touch made)\n`touch made`; \"", "level": [1, 2]})x");
  folder_.write("score.sh", "echo $# > words; tee seen | sed 's/.*/0.5/'");
  ASSERT_TRUE(generate({"--input=odd.jsonl", "--score={command: [sh, score.sh]}"}).exited(0, {"mean score 0.5"}));
  const Json seen = json("seen");
  EXPECT_EQ(seen["prompt"].string(), "$(touch made)\n`touch made`; \"");
  EXPECT_EQ(seen["level"].items().size(), 2);
  EXPECT_TRUE(seen["response"].is_string());
  EXPECT_EQ(read_file(folder_ / "words"), "0\n");
  EXPECT_FALSE(fs::exists(folder_ / "made"));
}

}  // namespace
}  // namespace trireme::test
