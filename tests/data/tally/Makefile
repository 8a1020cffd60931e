CFLAGS = -Oz -ffunction-sections -I"$(CURDIR)/include" $(MORE)
LDFLAGS = -Wl,--gc-sections $(MORE)

all: one two

libtally.a: count.o spare.o
	$(AR) rcs$(THIN) $@ $^

libtally.so: count.c spare.c
	$(CC) $(CFLAGS) -fPIC -shared count.c spare.c -o $@

one: one.o libtally.a
	echo $^ > one.rsp
	$(CC) $(LDFLAGS) @one.rsp -Wl,-Map=one.map -o $@
	rm one.rsp

two: two.o libtally.so
	$(CC) $(LDFLAGS) two.o -L. -ltally -Wl,--disable-new-dtags,-rpath,"$(CURDIR)" -o $@
