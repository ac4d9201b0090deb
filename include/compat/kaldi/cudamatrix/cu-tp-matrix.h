// Absent: see cu-packed-matrix.h.
#include "cu-packed-matrix.h"
