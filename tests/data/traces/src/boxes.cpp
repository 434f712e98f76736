#include "boxes.h"
int boxes() { return demo::sum<BOXES>() + demo::call([](int x) { return x; }); }
