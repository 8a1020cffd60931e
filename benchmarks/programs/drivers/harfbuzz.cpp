// Shapes text with uharfbuzz's test font. The arguments are its path, and how
// often. The font maps a to e to glyphs 1 to 5, turns the c of "edcba" into a,
// and kerns "ba". Firmware has no files, and holds the one that FONT names.
#include "expect.h"
#include "hb.h"

#include <initializer_list>

struct Glyph {
  hb_codepoint_t Index;
  hb_position_t Advance;
};

static bool shapes(hb_font_t *Font, const char *Text,
                   std::initializer_list<Glyph> Expected) {
  hb_buffer_t *Buffer = hb_buffer_create();
  hb_buffer_add_utf8(Buffer, Text, -1, 0, -1);
  hb_buffer_guess_segment_properties(Buffer);
  hb_shape(Font, Buffer, nullptr, 0);
  const hb_glyph_info_t *Info = hb_buffer_get_glyph_infos(Buffer, nullptr);
  const hb_glyph_position_t *Position =
      hb_buffer_get_glyph_positions(Buffer, nullptr);
  bool Same = hb_buffer_get_length(Buffer) == Expected.size();
  for (const Glyph &G : Expected)
    Same = Same && (Info++)->codepoint == G.Index &&
           (Position++)->x_advance == G.Advance;
  hb_buffer_destroy(Buffer);
  return Same;
}

static void check(const char *Data, size_t Length, int Times) {
  hb_blob_t *Blob =
      hb_blob_create(Data, Length, HB_MEMORY_MODE_READONLY, nullptr, nullptr);
  hb_font_t *Font = hb_font_create(hb_face_create(Blob, 0));
  while (Times--) {
    EXPECT(shapes(Font, "abc", {{1, 0}, {2, 0}, {3, 0}}));
    EXPECT(shapes(Font, "edcba", {{5, 0}, {4, 0}, {1, 0}, {2, 100}, {1, 0}}));
    // A letter and its combining cedilla compose to one glyph.
    EXPECT(shapes(Font, "c\u0327", {{6, 0}}));
    EXPECT(shapes(Font, "\u0431\U0001F4A9", {{7, 0}, {8, 0}}));
  }
}

#ifdef FONT
int main() {
  static const unsigned char Data[] = {
#embed FONT
  };
  check(reinterpret_cast<const char *>(Data), sizeof Data, 1);
}
#else
int main(int Count, char **Arguments) {
  EXPECT(Count > 1);
  FILE *File = fopen(Arguments[1], "rb");
  EXPECT(File);
  static char Data[1 << 16];
  size_t Length = fread(Data, 1, sizeof Data, File);
  EXPECT(feof(File));
  check(Data, Length, Count > 2 ? atoi(Arguments[2]) : 1);
}
#endif
