// Kaldi's compressed matrices on the device are absent. This file keeps Kaldi's own from being found.
#include "cu-matrix.h"
