// Compiles style sheets, and checks the results.
#include "expect.h"

#include "sass.h"

#include <string>

static std::string compiled(const char *Source) {
  Sass_Data_Context *Job = sass_make_data_context(sass_copy_c_string(Source));
  Sass_Context *Result = sass_data_context_get_context(Job);
  sass_option_set_output_style(sass_context_get_options(Result),
                               SASS_STYLE_COMPRESSED);
  std::string Text = sass_compile_data_context(Job)
                         ? sass_context_get_error_text(Result)
                         : sass_context_get_output_string(Result);
  sass_delete_data_context(Job);
  return Text;
}

int main() {
  EXPECT(compiled("$w: 3px; a { b { width: $w * 4; } }") ==
         "a b{width:12px}\n");
  EXPECT(compiled("@mixin m($x) { top: $x; } a { @include m(1em); }") ==
         "a{top:1em}\n");
  EXPECT(compiled("a { top: 0; } b { @extend a; }") == "a,b{top:0}\n");
  EXPECT(compiled("@each $k, $v in (x: 1, y: 2) { .#{$k} { order: $v; } }") ==
         ".x{order:1}.y{order:2}\n");
  EXPECT(compiled("a { color: mix(#000, #444); }") == "a{color:#222}\n");
  EXPECT(compiled("a { top: $none; }") == "Undefined variable: \"$none\".");
}
