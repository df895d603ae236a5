// Built twice, as a library and one that it needs. What they find by dlsym depends on who is seen to ask.
#include <dlfcn.h>

namespace {

int call(void* function) { return function != nullptr ? reinterpret_cast<int (*)()>(function)() : 0; }

}  // namespace

extern "C" {

int layer() { return LAYER; }

#if LAYER == 2
// Without a reference the linker would drop the lower library.
void keep_lower_layer();
int next_layer() {
  keep_lower_layer();
  return call(dlsym(RTLD_NEXT, "layer"));
}
#else
void keep_lower_layer() {}
#endif

int default_layer() { return call(dlsym(RTLD_DEFAULT, "layer")); }
}
