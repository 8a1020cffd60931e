# Builds MicroPython for the micro:bit, with the files and definitions that yotta would give it.
# firmware.py sets SOURCE, CLANG, FLAGS and LIBRARIES.
MODULES := $(SOURCE)/yotta-modules
FOLDERS := $(SOURCE)/source $(addprefix $(MODULES)/,mbed-classic/common mbed-classic/targets \
  microbit-dal/source nrf51-sdk/source/nordic_sdk/components/drivers_nrf/hal)
FILES := $(shell find $(FOLDERS) -name '*.c' -o -name '*.cpp' -o -name '*.[sS]' -o -name '*.s.gcc' | \
  LC_ALL=C sort | grep -vE 'TARGET_(CORTEX_A|DELTA)|/bluetooth/|MicroBitRadio')
HEADERS := . $(addprefix $(SOURCE)/,. inc inc/microbit source) \
  $(shell find $(MODULES) -type d | LC_ALL=C sort | grep -E 'TARGET_NRF51_MICROBIT') \
  $(shell find $(MODULES) -type d | LC_ALL=C sort)
DEFINES := NRF51 TARGET_NORDIC TARGET_M0 __MBED__=1 MCU_NORDIC_16K TARGET_NRF51_MICROBIT \
  TARGET_MCU_NORDIC_16K TARGET_MCU_NRF51_16K_S110 TARGET_MCU_NRF51822 TARGET_NRF_LFCLK_RC \
  __CORTEX_M0 ARM_MATH_CM0 NO_BLE TOOLCHAIN_GCC TOOLCHAIN_GCC_ARM NDEBUG __thumb2__
COMMON = $(addprefix -D,$(DEFINES)) $(addprefix -I,$(HEADERS)) \
  -include $(SOURCE)/inc/microbit/MicroBitCustomConfig.h -c $< -o $@
GCC := arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -w
OBJECTS := $(FILES:$(SOURCE)/%=objects/%.o)

# The second name is of the Bluetooth stack, which this firmware never starts.
firmware.elf: $(OBJECTS)
	@$(CLANG) $(FLAGS) -nostdlib $^ $(LIBRARIES) -o $@ \
	  -Wl,--defsym=__dso_handle=0,--defsym=btle_set_user_evt_handler=0 \
	  -T$(SOURCE)/yotta-targets/bbc-microbit-classic-gcc-nosd/ld/NRF51822.ld

$(OBJECTS): | genhdr/microbitversion.h
genhdr/microbitversion.h:
	@mkdir -p $(@D)
	@printf '#define MICROBIT_%s "1.0.1"\n' GIT_TAG GIT_HASH BUILD_DATE > $@

# These have C statements in naked functions, which Clang refuses.
$(patsubst %,objects/source/%.c.o,py/nlrthumb microbit/gccollect): objects/%.o: $(SOURCE)/%
	@mkdir -p $(@D) && $(GCC) $(COMMON)
objects/%.c.o: $(SOURCE)/%.c
	@mkdir -p $(@D) && $(CLANG) $(FLAGS) $(COMMON) -std=gnu99
objects/%.cpp.o: $(SOURCE)/%.cpp
	@mkdir -p $(@D) && $(CLANG) $(FLAGS) $(COMMON) -std=gnu++11 -fno-rtti -fno-threadsafe-statics
objects/%.o: $(SOURCE)/%
	@mkdir -p $(@D) && $(GCC) -x assembler-with-cpp -c $< -o $@
