#pragma once

#include <optional>
#include <string>
#include <vector>

namespace trireme {

// The processes that a supervisor starts: a launcher, or the ranks themselves. There is one set at a time. When it
// goes, so does whatever they have left running.
class Children {
 public:
  struct Exit {
    int child;
    int status;  // as a shell gives it
  };

  // Makes Ctrl-Z, which only this process gets, suspend the children too.
  static void pass_suspension_on();

  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children();

  // A launcher is sent SIGHUP if this process dies. Ranks notice that by themselves.
  void start(std::vector<std::string> command, bool is_launcher);
  void signal(int number) const;

  // The first child that has ended.
  std::optional<Exit> first_exit();
  // Whether all have ended by then.
  bool wait_at_most(double seconds);

 private:
  std::vector<int> running_;  // process ids by child, and 0 once it has ended
  std::optional<Exit> first_exit_;
};

}  // namespace trireme
