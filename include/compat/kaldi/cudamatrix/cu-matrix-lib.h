// All of Kaldi's classes that Keel supplies.
#include "cu-matrix.h"
#include "cu-packed-matrix.h"
