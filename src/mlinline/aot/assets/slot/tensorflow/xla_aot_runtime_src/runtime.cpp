// Some archivers refuse a library without symbols.
namespace mlinline {
extern const int NoRuntime;
const int NoRuntime = 0;
} // namespace mlinline
