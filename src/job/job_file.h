#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "job/job.h"

namespace trireme {

// Reads a YAML or JSON job, then applies `key=value` overrides in order. Any fault is an InputError with its line.
Job read_job(const fs::path& file, std::span<const std::string> overrides);

void apply_override(Job& job, std::string_view assignment);
// For a job that has no file. Errors about the key will name `origin`.
void set_key(Job& job, const std::string& key, const std::string& yaml, const std::string& origin);
// Whether an override of this name would reach a key.
bool is_job_key(std::string_view name);
// Refuses keys that contradict each other.
void check_job(const Job& job);

// Multiplies out the sizes that are given per data-parallel rank.
void set_ranks(Job& job, int ranks);

// Each command says which of the keys without a default it needs.
void require_keys(const Job& job, std::initializer_list<std::string_view> keys);

// YAML with every key, which reads back as the same job.
std::string write_job(const Job& job);

struct Setting {
  std::string key;
  std::string value;
};

// Every key with its value as YAML.
std::vector<Setting> settings_of(const Job& job);
// YAML with these, which are in the order of `settings_of`.
std::string write_settings(std::span<const Setting> settings);

// "train.precision=bf16, ..." for each `auto` of `asked` that has a value in `resolved`.
std::string describe_autos(const Job& asked, const Job& resolved);

}  // namespace trireme
