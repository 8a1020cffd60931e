# With Android's NDK, set TARGET=aarch64-linux-android24.
TARGET = aarch64-linux-gnu
CLANG = clang --target=$(TARGET) -fuse-ld=lld
SMALL = -Oz -flto -fno-exceptions -fno-rtti -fno-unwind-tables -fno-asynchronous-unwind-tables
LIBRARY = -shared -fPIC -Wl,--version-script=exports.map,--gc-sections,--icf=safe

app: app.c libsettings.so
	$(CLANG) -Oz app.c -L. -lsettings -Wl,-rpath,'$$ORIGIN' -o $@

libsettings.so: settings.cpp exports.map
	$(CLANG) --driver-mode=g++ $(SMALL) $(LIBRARY) $(POLICY_FLAGS) settings.cpp -o $@

clean:
	rm -f app libsettings.so
