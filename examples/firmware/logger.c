/* Keeps readings as checksummed records in a page that stands in for flash. */
static volatile unsigned char page[128], busy;
static unsigned used;

static inline void wait_for_flash(void) {
  while (busy) {
  }
}

/* Flash cannot be read while it is written, so this runs from RAM. */
__attribute__((section(".ramfunc"), noinline)) static void program(unsigned at, unsigned char byte) {
  page[at] = byte;
  wait_for_flash();
}

static unsigned char mixed(unsigned char sum, unsigned char byte) {
  sum ^= byte;
  for (int bit = 0; bit < 8; ++bit)
    sum = sum & 0x80 ? sum << 1 ^ 7 : sum << 1;
  return sum;
}

static unsigned char put(unsigned char sum, unsigned char byte) {
  program(used++, byte);
  return mixed(sum, byte);
}

static unsigned char put_word(unsigned char sum, unsigned word) {
  return put(put(sum, word), word >> 8);
}

static void log_heat(unsigned tenths) { put(0, put_word(put(0, 'H'), tenths)); }

static void log_motion(unsigned x, unsigned y) { put(0, put_word(put_word(put(0, 'M'), x), y)); }

static int is_sound(unsigned at, unsigned bytes) {
  unsigned char sum = 0;
  while (bytes--)
    sum = mixed(sum, page[at++]);
  return !sum;
}

int self_test(void) {
  log_heat(215);
  log_motion(3, 700);
  log_heat(216);
  return used == 14 && is_sound(0, 4) && is_sound(4, 6) && is_sound(10, 4) && !is_sound(1, 4);
}
