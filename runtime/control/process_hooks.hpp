// Keeps a process's end honest: `exit` says goodbye, so that peers tell it from a death, and a forked child
// drops its parent's sockets, so that it hides no death.
#pragma once

namespace tutti::runtime {

class Control;

class ProcessHooks {
 public:
  static void add(Control& control);
  static void remove(Control& control);

 private:
  /// A finalizer, so that it follows every exit handler and static destructor, any of which may still make
  /// calls.
  [[gnu::destructor]] static void at_exit();
  static void before_fork();
  static void after_fork();
  static void in_child();
};

}  // namespace tutti::runtime
