// Uses the library, and exits with 0 if that works.
#include <stddef.h>
#include <string.h>

struct Settings *settings_read(const char *);
int settings_number(const struct Settings *, const char *);
const char *settings_complaint(const struct Settings *, size_t);
void settings_free(struct Settings *);

int main(void) {
  struct Settings *read = settings_read("volume = 7\nspeed = 3\n");
  int works = settings_number(read, "volume") == 7 &&
              !strcmp(settings_complaint(read, 0), "unknown name: speed") &&
              !settings_complaint(read, 1);
  settings_free(read);
  return !works;
}
