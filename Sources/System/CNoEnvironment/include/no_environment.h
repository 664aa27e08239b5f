#pragma once

// Nothing is declared: only the linker refers to this target.
