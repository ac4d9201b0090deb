// TNet's TMpeCu includes this header, and uses nothing of it.
#include "cuda_runtime.h"
