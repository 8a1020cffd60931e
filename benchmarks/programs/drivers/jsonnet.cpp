// Evaluates and formats Jsonnet programs, and checks the results.
#include "expect.h"

#include <string>

extern "C" {
#include "libjsonnet.h"
#include "libjsonnet_fmt.h"
}

namespace {
struct Answer {
  int Failed;
  std::string Text;
};

Answer ask(decltype(jsonnet_evaluate_snippet) *Action, const char *Program) {
  JsonnetVm *Vm = jsonnet_make();
  int Failed;
  char *Text = Action(Vm, "check", Program, &Failed);
  Answer Result{Failed, Text};
  jsonnet_realloc(Vm, Text, 0);
  jsonnet_destroy(Vm);
  return Result;
}

bool gives(const char *Program, const std::string &Expected) {
  Answer Result = ask(jsonnet_evaluate_snippet, Program);
  return !Result.Failed && Result.Text == Expected + "\n";
}

bool fails(const char *Program, const char *Message) {
  Answer Result = ask(jsonnet_evaluate_snippet, Program);
  return Result.Failed && Result.Text.find(Message) != std::string::npos;
}
} // namespace

int main() {
  EXPECT(gives("local f(n) = if n < 2 then n else f(n - 1) + f(n - 2); f(15)",
               "610"));
  EXPECT(gives("({a: 1, b: self.a * 2} + {a: super.a + 20}).b", "42"));
  EXPECT(gives("std.join('-', std.sort([k + k for k in ['c', 'a', 'b']]))",
               "\"aa-bb-cc\""));
  EXPECT(gives("'%05.1f|%x' % [3.14159, 255]", "\"003.1|ff\""));
  EXPECT(gives("std.md5('abc')", "\"900150983cd24fb0d6963f7d28e17f72\""));
  EXPECT(gives("std.parseJson('{\"a\": [1, {\"b\": 7}]}').a[1].b", "7"));
  EXPECT(fails("error 'on purpose'", "RUNTIME ERROR: on purpose"));
  EXPECT(fails("{a: missing}", "Unknown variable: missing"));
  EXPECT(ask(jsonnet_fmt_snippet, "{\"a\":1+2}").Text == "{ a: 1 + 2 }\n");
}
