#pragma once

// Types and constants only: nothing of p11-kit is linked.
#include <p11-kit-1/p11-kit/pkcs11.h>
